"""The pictures for TensorBoard: each decision has its place, and all fits into a card."""

import pickle

import numpy as np
import pytest

from vecgame import Blackjack, Kuhn, Leduc, TwentyOne
from vecgame.games import thumbnail
from vecgame.grading.exact import solver_for
from vecgame.runs.names import load_policy


def panels_of(monkeypatch, game, policy):
    """By their titles, and the names of the actions."""
    monkeypatch.setattr(thumbnail, "draw", lambda title, lines, actions: (lines, [*actions]))
    lines, actions = solver_for(game).thumbnail(load_policy(policy, game), "")()
    return {panel.title: panel for line in lines for panel in line}, actions


@pytest.mark.parametrize("game", [TwentyOne(2, decks=0), Blackjack(decks=0), Kuhn(), Leduc()])
def test_a_thumbnail_is_plain_data_and_every_label_is_inside_a_card(game):
    pickled = pickle.dumps(solver_for(game).thumbnail(load_policy("random", game), "1,000 games"))
    figure = pickle.loads(pickled)()
    assert b"torch" not in pickled and [*figure.get_size_inches() * 100] == pytest.approx(
        [350, 230]
    )
    labels = figure.axes[0].collections[1]
    for path, (x, y) in zip(labels.get_paths(), labels.get_offsets(), strict=True):
        assert (np.abs(path.vertices * (1, -1) + (x, y) - (1.75, 1.15)) <= (1.75, 1.15)).all()


def test_twenty_ones_shows_where_a_threshold_holds(monkeypatch):
    panels, actions = panels_of(monkeypatch, TwentyOne(2, decks=0), "threshold:17")
    holds = panels["seat 0"].chances[:, 0, actions.index("hold")]
    rows = [row for row, chance in zip(panels["seat 0"].rows, holds, strict=True) if chance > 0.5]
    assert rows == [f"{kind}{total}" for kind in ("", "soft ") for total in range(17, 22)]


def test_blackjacks_shows_basic_strategy(monkeypatch):
    panels, actions = panels_of(monkeypatch, Blackjack(decks=0), "basic")
    cells = {
        ("hard", "11", "6"): "double",
        ("soft", "19", "T"): "stand",
        ("pair", "8", "7"): "split",
    }
    for (kind, row, column), play in cells.items():
        panel = panels[kind]
        chances = panel.chances[panel.rows.index(row), panel.columns.index(column)]
        assert actions[chances.argmax()] == play


def test_leducs_has_every_decision_under_its_bets_and_cards(monkeypatch):
    panels, actions = panels_of(monkeypatch, Leduc(), "optimal")
    assert sum(panel.costs.size for panel in panels.values()) == 288
    rows = panels.pop("own card").rows
    for panel in panels.values():
        folds = panel.chances[..., actions.index("fold")]
        assert "".join(panel.columns) == "JQK" * 3 and panel.rows in ([], rows)
        assert not folds[[rows.index("-"), rows.index("c")]].any()  # nobody has bet
    pairs = panels["cc/ board J, Q, K"].chances[rows.index("r"), [0, 4]]  # of jacks and of queens
    assert (pairs[:, actions.index("fold")] < 0.01).all()
