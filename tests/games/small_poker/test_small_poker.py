"""Kuhn and Leduc poker: the known figures, and what people see of the games."""

import csv
import io
import json
import pickle
import sys

import pytest

from vecgame import Kuhn, Leduc, VecgameError, View, grade, load_policy
from vecgame.engines import TensorEngine
from vecgame.engines.devices import CPU
from vecgame.games.small_poker.notation import info_states
from vecgame.grading.exact import solver_for
from vecgame.models import Random

each_game = pytest.mark.parametrize("game", [Kuhn(), Leduc()], ids=lambda game: game.name)


@pytest.mark.parametrize(
    ("game", "value", "uniform"),
    [(Kuhn(), -1 / 18, 11 / 12), (Leduc(), -0.085606424078, 4.747222222)],
)
def test_the_reference_figures(game, value, uniform):
    best = grade(game, load_policy("optimal", game))
    assert best["value"] == pytest.approx([value, -value], abs=1e-9)
    assert best["nash_conv"] < 1e-9 and "lower_bound" not in best
    assert grade(game, Random())["nash_conv"] == pytest.approx(uniform, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("game", "count"), [(Kuhn(), 12), (Leduc(), 288)])
def test_the_strategy_file_has_a_row_for_every_decision(cli, game, count):
    cli.evaluate(f"game={game.name}", "task=strategy")
    header, *rows = csv.reader((cli.folder / "strategy.csv").read_text().splitlines())
    assert header == ["card", "board", "history", "fold", "call", "raise"]
    assert len({tuple(row[:3]) for row in rows}) == len(rows) == count
    assert len(solver_for(game).tree.view) == count
    policy = load_policy("optimal", game)
    for row in rows[::5]:
        answer = policy(View(*game.situation(*row[:3]), game=game))[0].tolist()
        assert [*map(float, row[3:])] == pytest.approx(answer, abs=1e-11)
    assert (cli.folder / "strategy.png").stat().st_size > 10_000


@each_game
def test_the_sketch_is_plain_data_whose_losses_add_up(game):
    sketch = solver_for(game).sketch(Random(), "title")
    assert b"torch" not in pickle.dumps(sketch)
    losses = sum(cell.loss for cell in sketch.args[1])
    assert losses == pytest.approx(grade(game, Random())["nash_conv"])


def test_a_situation():
    observation, legal = Leduc().situation(card="k", board="Q", history="crc/r")
    assert observation.tolist() == [[1, 2, 0, 1, 2, 1, 1]] and legal.all()
    assert Kuhn().situation("J")[1].tolist() == [[False, True, True]]
    for wrong in ("A", "", ""), ("K", "Q", "c"), ("K", "", "cc/"), ("K", "", "rrr"), (3, [], 1):
        with pytest.raises(VecgameError, match="has no decision"):
            Leduc().situation(*wrong)


def test_histories_are_paid_by_the_book(cli):
    cli.evaluate("game=leduc", "task=histories", "policy=random", "games=400")
    known = {(each.board, each.history) for each in info_states(Leduc())}
    for line in (cli.folder / "histories.jsonl").read_text().splitlines():
        game, paid = json.loads(line), [1, 1]
        assert (game["board"], game["history"][:-1]) in known
        for size, betting in zip((2, 4), game["history"].split("/"), strict=False):
            for turn, letter in enumerate(betting):
                if letter != "f":
                    paid[turn % 2] = max(paid) + size * (letter == "r")
        first, second = ((card == game["board"], "JQK".index(card)) for card in game["cards"])
        lead = paid[0] - paid[1] if letter == "f" else (first > second) - (first < second)
        won = min(paid) * ((lead > 0) - (lead < 0))
        assert game["rewards"] == [won, -won]


def test_the_other_card_is_shown_only_at_a_showdown():
    narrator, seen = Leduc().make_narrator(), {}
    engine = TensorEngine(Leduc(), CPU)
    for words in next(engine.rounds(0, 0, 200))[1].T.tolist():
        record = narrator.record(words, [1, 1, 1, 1])
        for seat in range(2):
            for actions in (), (2,), (2, 0), (2, 1), (1, 1, 2, 2), (1, 1, 2, 0):
                board = record["board"] if actions not in [(), (2,), (2, 0)] else ""
                text = narrator.show(words, list(actions), seat)
                assert seen.setdefault((seat, record["cards"][seat], board, actions), text) == text
            shown = f"Seat {1 - seat} shows {record['cards'][1 - seat]}."
            assert narrator.show(words, [1, 1, 1, 1], seat).endswith(shown)


def test_a_person_plays_and_is_not_blamed_for_an_even_choice(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("?\n" + "c\n" * 60))
    assert cli.evaluate("game=kuhn", "task=play", "games=20")["games"] == 20
    assert "[c] call  [r] raise" in cli.printed and "exact values" in cli.printed
    solver = solver_for(Leduc())
    views = solver.tree.views
    values, is_played = solver.action_values(views), solver.policies()["optimal"](views) > 1e-6
    strategy = solver._strategy(solver.policies()["optimal"])
    visits = solver._by_view(solver._own_reach(strategy) * solver._others_reach(strategy))
    is_played &= visits[:, None] > 1e-6
    assert (values == values.amax(1, keepdim=True))[is_played].all()
