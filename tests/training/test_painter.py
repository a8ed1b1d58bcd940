"""Pictures from the helper process are those that the run would paint itself."""

import multiprocessing
from contextlib import closing

import pytest

from vecgame import Blackjack, TwentyOne
from vecgame.grading.exact import solver_for
from vecgame.models import Threshold
from vecgame.training.painter import Painter


def painted(sketches, helpers, kill=False):
    with closing(Painter(helpers)) as painter:
        children = multiprocessing.active_children()
        assert len(children) == helpers
        pictures = [painter.add(sketch) for sketch in sketches]
        if kill:
            children[0].kill()
        while not all(picture.done() for picture in pictures):
            painter.advance(waits=True)
    assert multiprocessing.active_children() == []
    return [picture.result() for picture in pictures]


@pytest.mark.slow
@pytest.mark.parametrize("kill", [False, True], ids=["alive", "killed"])
def test_the_helpers_paint_the_same(kill):
    games = TwentyOne(players=2), Blackjack(decks=0)
    sketches = [solver_for(game).sketch(Threshold(game, 16), "a title") for game in games]
    pictures = painted(sketches, helpers=0)
    assert [png.data[:4] for png in pictures] == [b"\x89PNG"] * 2
    assert painted(sketches, helpers=2, kill=kill) == pictures
