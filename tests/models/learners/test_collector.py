"""The collector's decisions are those of real games, with what each seat went on to win."""

from dataclasses import fields

import pytest
import torch
from learning import setup_for

from vecgame import Blackjack, Holdem, Kuhn, Leduc, TwentyOne, grade, load_policy, match
from vecgame.grading.exact import values_against
from vecgame.models import Collector, Decisions, Random, Threshold
from vecgame.models.rl.opponents import Opponents
from vecgame.models.rl.replay import ReplayBuffer

COLUMNS = [field.name for field in fields(Decisions) if field.name[0] != "_"] + ["following"]


def last_decisions(played, seat):
    return (played.following < 0) & (played.seat == seat)


def assert_mean_is(samples, expected):
    assert abs(samples.mean() - expected) < 4 * samples.std() / len(samples) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("batch", [200, 40_000], ids=["asked each turn", "asked once"])
def test_each_seats_rewards_have_its_exact_value(batch):
    game, policy = Leduc(), load_policy("optimal", Leduc())
    collector = Collector(setup_for(game), policy, batch)
    assert collector.has_few_observations == (batch > 288)
    batches = [collector.play(first) for first in range(0, 40_000, batch)]
    for seat, value in enumerate(grade(game, policy)["value"]):
        assert_mean_is(torch.cat([b.reward[last_decisions(b, seat)] for b in batches]), value)
    played = batches[0]
    chosen = policy(played.view).gather(1, played.action[:, None])[:, 0]
    assert torch.equal(played.probability, chosen.float()) and (chosen > 0).all()


@pytest.mark.slow
def test_it_plays_the_games_of_a_match():
    game = Blackjack()
    setup, policy = setup_for(game), load_policy("basic", game)
    played = Collector(setup, policy, 5000).play(0)
    expected = match(game, policy, games=5000, seed=setup.training_seed, device="cpu").mean
    assert played.reward[played.following < 0].double().mean() == pytest.approx(expected)


def test_following_is_the_same_seats_next_decision_in_the_same_game():
    played = Collector(setup_for(Holdem(3)), Random(), 300).play(0)
    rows = (played.following >= 0).nonzero()[:, 0]
    later = played.following[rows]
    assert (later > rows).all() and len(later.unique()) == len(later) > 0
    cards = [played.view.field(name) for name in ("high", "low", "high_suit", "low_suit")]
    for column in (played.seat, played.reward, *cards):
        assert torch.equal(column[rows], column[later])


@pytest.mark.parametrize("gae_lambda", [0, 0.7, 1])
def test_returns_follow_their_definition(gae_lambda):
    played = Collector(setup_for(Leduc()), Random(), 100).play(0)
    values = torch.rand(len(played), generator=torch.Generator().manual_seed(0))

    def defined(row):
        later = int(played.following[row])
        if later < 0:
            return played.reward[row]
        return (1 - gae_lambda) * values[later] + gae_lambda * defined(later)

    expected = torch.stack([defined(row) for row in range(len(played))])
    torch.testing.assert_close(played.returns(values, gae_lambda), expected)


def test_against_opponents_it_keeps_one_seat_which_rotates():
    game, pool = Leduc(), [load_policy("optimal", Leduc()), Random()]
    played = Collector(setup_for(game, opponents=pool), Random(), 60_000).play(0)
    exact = torch.tensor([values_against(game, Random(), [other]) for other in pool]).mean(0)
    for seat in range(2):
        rewards = played.reward[last_decisions(played, seat)]
        assert len(rewards) == 30_000
        assert_mean_is(rewards, exact[seat])


def test_each_other_seat_draws_its_own_opponent():
    engine = setup_for(TwentyOne(players=3)).engine
    lineups = Opponents(engine, [Random(), Random()]).lineups(torch.arange(6000))
    assert torch.equal((lineups == 0).nonzero()[:, 1], torch.arange(6000) % 3)
    counts = lineups.unique(dim=0, return_counts=True)[1]
    assert len(counts) == 3 * 2 * 2 and (counts - 500).abs().max() < 4 * 500**0.5


def test_rollouts_meet_the_opponents():
    game = Kuhn()
    caller = load_policy("best_response:random", game)
    played = Collector(setup_for(game, opponents=[Random()]), caller, 40_000).play(0, caller)
    first = (played.seat == 0) & (played.view.field("raises") == 0)
    chosen = played.rollouts.gather(1, played.action[:, None])[first, 0]
    assert_mean_is(chosen, values_against(game, caller, [Random()])[0])
    assert (played.rollouts[~played.legal] == 0).all()


def test_sums_by_observation_count_the_visits():
    game = Kuhn()
    played = Collector(setup_for(game), Random(), 500).play(0)
    visits = [(played.observation == row).all(1).sum() for row in game.observations()[0]]
    assert played.sums_by_observation(torch.ones(len(played))).tolist() == visits


@pytest.mark.parametrize("has_opponents", [False, True])
def test_both_backends_collect_the_same(has_opponents):
    game = TwentyOne(players=2)
    pool = [Threshold(game, 15), Random()] * has_opponents
    ours, theirs = (
        Collector(setup_for(game, backend=backend, opponents=pool), Random(), 300).play(7, Random())
        for backend in ("numba", "torch")
    )
    assert all(torch.equal(getattr(ours, name), getattr(theirs, name)) for name in COLUMNS)


def test_a_replay_keeps_the_latest_decisions_with_their_next_ones():
    setup = setup_for(Leduc())
    old, new = (Collector(setup, Random(), 20).play(first) for first in (0, 20))
    replay = ReplayBuffer(setup, len(new))
    replay.add(old)
    replay.add(new)
    start = min(len(old), len(new)) % len(new)
    assert torch.equal(replay.observation.roll(-start, 0), new.observation)
    goes_on = new.following >= 0
    assert torch.equal(
        replay.next_observation.roll(-start, 0)[goes_on], new.observation[new.following[goes_on]]
    )
