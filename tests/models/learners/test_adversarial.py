"""The learners of mixed strategies near an equilibrium, and all near a best response."""

import warnings

import pytest
import torch
from learning import TWO, setup_for, trained

from vecgame import Blackjack, Holdem, Kuhn, Leduc, VecgameError, View, grade, match
from vecgame.grading.exact import values_against
from vecgame.models import CFR, DQN, MLP, PPO, League, Mirror, Random, SelfPlay, Threshold
from vecgame.models.rl.losses import entropy_of, kl_divergence, log_policy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "game", "games", "settings", "bound"),
    [
        (Mirror, Kuhn(), 1e6, {"lr": 0.003, "batch": 1024, "magnet": 0.5, "barrier": 0.01}, 0.04),
        (CFR, Kuhn(), 1.5e6, {"batch": 2048}, 0.015),
        (CFR, Leduc(), 2e6, {}, 0.2),
        (PPO, Kuhn(), 5e5, {"lr": 0.001, "batch": 2048, "entropy": 0.02, "magnet": 0.5}, 0.15),
    ],
    ids=["mirror", "cfr-kuhn", "cfr-leduc", "ppo"],
)
def test_self_play_nears_a_mixed_equilibrium(learner, game, games, settings, bound):
    assert grade(game, trained(learner, game, games, **settings).policy())["nash_conv"] < bound


@pytest.mark.slow
@pytest.mark.parametrize("learner", [PPO, DQN])
def test_a_baseline_learns_blackjack(learner):
    """Hitting below 17 has a regret of 0.05."""
    game = Blackjack(decks=0)
    assert grade(game, trained(learner, game, 600_000).policy())["regret"] < 0.025


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (SelfPlay, {"batch": 512}),
        (PPO, {"gae_lambda": 0.9}),
        (DQN, {"batch": 512, "minibatch": 512}),
        (Mirror, {"magnet": 0.1}),
    ],
    ids=["selfplay", "ppo", "dqn", "mirror"],
)
def test_training_against_an_opponent_nears_the_best_response(learner, settings):
    game = Leduc()
    learned = trained(learner, game, 200_000, "opponents=random", **settings).policy()
    gain = sum(values_against(game, learned, [Random()]))  # random play's values add up to 0
    assert gain > 0.93 * grade(game, Random())["nash_conv"]


@pytest.mark.slow
def test_the_mirror_learns_from_a_critic_where_observations_are_many():
    learner = trained(Mirror, TWO, 60_000, batch=128, minibatch=256, magnet=0.1, barrier=0.004)
    assert not learner.collector.has_few_observations
    found, simple = (grade(TWO, p) for p in (learner.policy(), Threshold(TWO, 17)))
    assert found["nash_conv"] < simple["nash_conv"] / 2


@pytest.mark.slow
def test_holdem_is_learned_against_an_opponent():
    game = Holdem(2, shows_betting=True)
    learner = trained(PPO, game, 30_000, "opponents=random", batch=1024, minibatch=256)
    won = match(game, learner.policy(), Random(), games=20_000)
    assert won.mean > 10 * won.stderr


@pytest.mark.parametrize("make", [SelfPlay, DQN, lambda setup: League(setup, generation=500)])
def test_greedy_self_play_warns_where_cards_are_private(make):
    with pytest.warns(UserWarning, match="cards are private. learner=mirror"):
        make(setup_for(Kuhn())).next_update()
    with warnings.catch_warnings(action="error"):
        make(setup_for(TWO)).next_update()


def test_cfr_refuses_a_game_that_it_cannot_list():
    with pytest.raises(VecgameError, match="cannot list the observations of holdem"):
        CFR(setup_for(Holdem()))


def test_entropy_and_divergence_equal_pytorchs():
    generator = torch.Generator().manual_seed(0)
    values, others, draws = torch.randn(3, 50, 5, generator=generator)
    legal = draws >= draws.median(1, keepdim=True).values
    p, q = (
        torch.distributions.Categorical(logits=(x / 2).masked_fill(~legal, -torch.inf))
        for x in (values, others)
    )
    log_p, log_q = log_policy(values, legal, 2), log_policy(others, legal, 2)
    torch.testing.assert_close(entropy_of(log_p), p.entropy())
    torch.testing.assert_close(kl_divergence(log_p, log_q), torch.distributions.kl_divergence(p, q))


@pytest.mark.slow
@pytest.mark.parametrize("make", [PPO, DQN, Mirror])
def test_a_batch_without_a_decision_teaches_nothing(make):
    learner = trained(make, Holdem(2), 12, "opponents=tight", batch=1, minibatch=4)
    assert min(len(learner.collector.play(first)) for first in range(12)) == 0
    assert all(tensor.isfinite().all() for tensor in learner.state_dict().values())


@pytest.mark.parametrize("make", [PPO, DQN, Mirror])
def test_a_policy_plays_without_dropout_or_batch_statistics(make):
    class Noisy(MLP):
        def __init__(self, game):
            super().__init__(game, [8])
            self.last = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.5))

        def forward(self, observation, legal):
            return self.last(super().forward(observation, legal))

    policy = trained(make, Kuhn(), 2000, model=Noisy, batch=1000).policy()
    views = View(*Kuhn().observations())
    torch.testing.assert_close(policy(views)[:1], policy(views[:1]))
