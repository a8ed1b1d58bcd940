"""The counter that is learned finds the effects of removal, with no solver and no known count."""

import pytest
import torch
from learning import assert_same_state, setup_for, trained

from vecgame import BlackjackShoe, Counter, Leduc, Trainer, VecgameError, count, removal_effects
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.blackjack.counting.removal import correlation
from vecgame.models import Counting
from vecgame.models.counting.regression import Regressions

GAME = BlackjackShoe(decks=1, cut_card=30)


@pytest.mark.slow
def test_it_learns_to_beat_hilo_from_rounds_alone(monkeypatch, short_pilot):
    class Unaided(Counting):
        def update(self):
            with monkeypatch.context() as patch:
                patch.setattr(BlackjackSolver, "__init__", None)
                patch.setattr(Counter, "__init__", None)
                return super().update()

        diagnostics = closing_report = lambda self: {}  # both compare it with Hi-Lo

    player = trained(Unaided, GAME, 3_000_000, shoes=8192, redraws=2).policy()
    assert correlation((-player.tally.weights).tolist(), removal_effects(GAME)) > 0.98
    learned, hilo = (
        count(GAME, counter, policy, games=10_000_000, device="cpu")
        for counter, policy in [(Counter(hours=0), player), (Counter(indices="i18", hours=0), None)]
    )
    assert learned.intervals["score"][0] > hilo.intervals["score"][1]


@pytest.mark.slow
def test_it_resumes_and_both_backends_learn_the_same(cli, monkeypatch):
    for comparison in ("diagnostics", "closing_report"):
        monkeypatch.setattr(Counting, comparison, lambda self: {})
    keys = "learner=counting", "games=1500", "learner.shoes=100", "learner.redraws=2", "grades=1"
    with Trainer(*keys, "backend=torch", "out=run", game=GAME) as first:
        first.step()
    resumed = Trainer("resume=run", "backend=numba")
    resumed.train_to_end()
    assert_same_state(resumed.learner, trained(Counting, GAME, 1500, shoes=100, redraws=2))


@pytest.mark.slow
def test_the_report_compares_the_learned_tags_with_the_effects_of_removal(short_pilot):
    game = BlackjackShoe(decks=1, cut_card=30, max_split_hands=1)
    report = trained(Counting, game, 1500, shoes=100, redraws=2).closing_report()
    assert report["effects"][4] > 0 > report["effects"][9]  # fives hurt the player, and tens help
    assert sum(report["tags"]) + 3 * report["tags"][9] == pytest.approx(0, abs=1e-9)
    assert f"SCORE {report['hilo_score']:.1f}" in report["summary"]


def test_the_regression_recovers_a_linear_value():
    generator = torch.Generator().manual_seed(0)
    unseen = torch.randint(1, 9, (4000, 10), generator=generator)
    truth, which = torch.randn((2, 3, 10), generator=generator), torch.arange(4000) % 2
    targets = (truth[which] * unseen[:, None]).sum(2) / unseen.sum(1, keepdim=True)
    regressions = Regressions(GAME.shoe_counts, 2, 3, ridge=1e-6)
    regressions.add(which, unseen, targets, decay=1)
    torch.testing.assert_close(regressions.weights().float(), truth, atol=1e-3, rtol=0)


def test_it_refuses_other_games():
    with pytest.raises(VecgameError, match="needs game=blackjack_shoe"):
        Counting(setup_for(Leduc()))
