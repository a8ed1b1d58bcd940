"""Rounds that are written in bulk read as if each had been replayed."""

import pytest

from benchmarks.parity import BLACKJACK_VARIANTS
from vecgame.arena import seated
from vecgame.cli.tasks.histories import _play
from vecgame.engines import open_engine
from vecgame.models import Random
from vecgame.narrator import Narrator


@pytest.mark.parametrize("game", BLACKJACK_VARIANTS, ids=range(6))
def test_the_file_is_that_of_the_narrators_records(game, tmp_path):
    engine, narrator = open_engine(game, "cpu"), game.make_narrator()
    played = _play(engine, *seated(engine, Random(), None), 0, range(1500 // game.longest_shoe))
    in_bulk = narrator.write_played([played], tmp_path).read_text()
    assert in_bulk.splitlines() == (
        Narrator.write_played(narrator, [played], tmp_path).read_text().splitlines()
    )
