"""Pictures from the drawing processes are those that the run would draw itself."""

import multiprocessing

import pytest
from learning import TWO, setup_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vecgame import Blackjack
from vecgame.grading.exact import solver_for
from vecgame.models import SelfPlay, Threshold
from vecgame.training.logger import Logger, drawing_processes


def drawn(folder, sketches, processes, kill=False):
    folder.mkdir()
    others, pool = {*multiprocessing.active_children()}, drawing_processes(processes)
    children = {*multiprocessing.active_children()} - others
    assert len(children) == processes
    logger = Logger(folder, SelfPlay(setup_for(TWO)), {}, pool)
    for games, sketch in enumerate(sketches, 1):
        logger.add_picture("strategy", games, sketch)
    if kill:
        next(iter(children)).kill()
    logger.flush(waits=True)
    if pool:
        pool.shutdown()
    assert not children & {*multiprocessing.active_children()}
    images = EventAccumulator(str(folder)).Reload().Images("strategy")
    return [image.encoded_image_string for image in images]


@pytest.mark.slow
def test_other_processes_draw_the_same_pictures_even_if_one_is_killed(tmp_path):
    games = TWO, Blackjack(decks=0)
    sketches = [solver_for(game).sketch(Threshold(game, 16), "a title") for game in games]
    pictures = drawn(tmp_path / "here", sketches, processes=0)
    assert [png[:4] for png in pictures] == [b"\x89PNG"] * 2
    assert drawn(tmp_path / "alive", sketches, processes=2) == pictures
    assert drawn(tmp_path / "killed", sketches, processes=2, kill=True) == pictures
