"""A subclass that overrides `score` keeps the kernel, the solver and the narrator."""

from dataclasses import dataclass

import pytest
import torch

import vecgame
from vecgame import TwentyOne, VecgameError, load_policy
from vecgame.narrator import narrator_for
from vecgame.testing import check_game

pytestmark = pytest.mark.filterwarnings("error")


@dataclass(frozen=True)
class BustPenalty(TwentyOne):
    penalty: float = 0.5

    def score(self, totals):
        return super().score(totals) - round(self.penalty * self.scale) * (totals == 0)


class Teams(BustPenalty):
    """Seats 0 and 2 share their rewards, and so do 1 and 3."""

    scale = 120

    def score(self, totals):
        own = TwentyOne.score(self, totals)
        return own + own.roll(2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("game", [BustPenalty(2, penalty=0.25), BustPenalty(5), Teams()], ids=str)
def test_the_kernel_equals_the_tensors(game):
    check_game(game, "cpu", tables=128)
    policy = load_policy("threshold:17", game)
    kernel, tensors = (
        vecgame.match(game, policy, games=2000, device="cpu", backend=backend).seats
        for backend in ("numba", "torch")
    )
    assert kernel == tensors


@pytest.mark.slow
@pytest.mark.parametrize("decks", [0, 1])
def test_the_solver_agrees_with_a_match_and_finds_a_more_careful_optimum(decks):
    game = BustPenalty(3, decks)
    optimal, usual = load_policy("optimal", game), load_policy("optimal", TwentyOne(3, decks))
    exact, played = vecgame.grade(game, optimal), vecgame.match(game, optimal, games=3_000_000)
    for seat, value in zip(played.seats, exact["value"], strict=True):
        assert abs(seat.mean - value) < 4 * seat.stderr
    assert exact["nash_conv"] < 1e-6 < 0.1 < vecgame.grade(game, usual)["nash_conv"]


@pytest.mark.slow
def test_it_trains_and_is_graded(cli):
    run = vecgame.train("games=4e5", "grades=1", "learner.batch=1024", game=BustPenalty(2))
    assert run.metrics[-1]["nash_conv"] < 0.005
    said = run.explain(hands=[[10, 10], [10, 9, 2]], seat=1)
    assert said["exact"]["values"] == pytest.approx({"hold": 1, "hit": -0.5})
    assert -0.5 <= said["values"]["hit"] < -0.3


def test_its_rewards_bound_the_values_and_are_narrated():
    game = BustPenalty(2, 0)
    assert game.reward_range == (-0.5, 1)
    words = vecgame.engines.TensorEngine(game, torch.device("cpu")).shuffled(torch.tensor([5]))
    words, narrator, actions = words[:, 0].tolist(), narrator_for(game), []
    while narrator.record(words, actions)["seats"][0]["total"] <= 21:
        actions.append(1)
    seats = narrator.record(words, [*actions, 0])["seats"]
    assert [seat["reward"] for seat in seats] == [-0.5, 1]
    assert "loses 0.5" in narrator.show(words, [*actions, 0], 0)


def test_each_game_has_the_table_of_its_own_score(monkeypatch):
    for scale in 60, 120:
        monkeypatch.setattr(BustPenalty, "scale", scale, raising=False)
        assert BustPenalty(2).reward_range == (-0.5, 60 / scale)


def test_six_players_are_played_on_tensors():
    with pytest.warns(UserWarning, match="6 players have too many totals"):
        game = BustPenalty(6)
    assert game.kernel is None and game.reward_range[1] == torch.inf
    assert vecgame.match(game, load_policy("threshold:21", game), games=600).mean < 0


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda _, totals: totals / 2, r"integers, not 2\.5.*`self\.scale`, which is 60"),
        (lambda _, totals: totals.sum(0), "the shape of `totals`"),
        (lambda _, totals: totals << 40, "32-bit integers"),
    ],
)
def test_a_score_that_is_no_table_of_integers_is_refused(score, cause):
    game = type("Odd", (TwentyOne,), {"score": score})(players=2)
    with pytest.raises(VecgameError, match=f"Odd.score must return .*{cause}"):
        vecgame.match(game, load_policy("random", game), games=10)
