"""Batches of a fixed shape hold the same games as `play` does, however they were played."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from learning import TWO, setup_for

from vecgame import (
    Blackjack,
    BlackjackShoe,
    FlopHoldem,
    Holdem,
    Kuhn,
    Leduc,
    Policy,
    VecgameError,
    load_policy,
)
from vecgame.models import MLP, PPO, Collector, NetworkPolicy, Random, Threshold
from vecgame.models.rl import capacity
from vecgame.models.rl.replay import ReplayBuffer

COLUMNS = "observation", "legal", "seat", "action", "probability", "reward"


@contextmanager
def as_on_a_gpu(most_tables=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        if most_tables:
            patch.setattr(capacity, "most_tables", lambda _: most_tables)
        yield


class Custom(Policy):
    def __call__(self, view):
        return Random()(view)


def sharp_network(game):
    """Its probabilities are 0 or 1, so that they do not depend on the rounding of a batch."""
    torch.manual_seed(0)
    return NetworkPolicy(MLP(game, [8]))


def assert_same_decisions(batch, played):
    """`play` lists the decisions turn by turn, and `collect` game by game."""
    order, count = played._games.argsort(stable=True), len(played)
    assert batch.mask.tolist() == [True] * count + [False] * (len(batch) - count)
    for name in (*COLUMNS, "rollouts") if played.rollouts is not None else COLUMNS:
        assert torch.equal(getattr(batch, name)[:count], getattr(played, name)[order]), name
    values = played.observation.sum(1).sin()
    returns = batch.returns(batch.observation.sum(1).sin(), 0.7)
    torch.testing.assert_close(returns[:count], played.returns(values, 0.7)[order])
    assert (batch.following[count:] == -1).all() and batch.legal.any(1).all()


CASES = {
    "lookups": (Leduc(), 300, lambda game: [], True),
    "lookups against a pool": (Leduc(), 300, lambda g: [load_policy("optimal", g), Random()], True),
    "turns": (TWO, 70, lambda game: [], True),
    "turns against a pool": (TWO, 70, lambda game: [Threshold(game, 15), Random()], True),
    "one seat": (Blackjack(), 70, lambda game: [], False),
    "against a network": (Holdem(2), 40, lambda game: [sharp_network(game)], False),
    "against custom code": (Holdem(2), 20, lambda game: [Custom()], False),
    "without lookups": (FlopHoldem(ranks=4), 40, lambda game: [], True),
    "an observed shoe": (BlackjackShoe(), 40, lambda game: [], False),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, "numba") for name in CASES] + [(name, "torch") for name in [*CASES][:4]],
)
def test_every_way_of_collecting_gives_the_decisions_of_play(name, backend):
    game, games, pool, rolls_out = CASES[name]
    setup, rollouts = setup_for(game, backend=backend, opponents=pool(game)), None
    if rolls_out:
        rollouts = sharp_network(game)
    played = Collector(setup, Random(), games).play(1000, rollouts)
    on_cpu = Collector(setup, Random(), games).collect(1000, rollouts)
    assert_same_decisions(on_cpu, played)
    trimmed = Collector(setup, Random(), games).collect(1000, rollouts, trim=True)
    assert len(trimmed) == len(played) < len(on_cpu)
    for most_tables in (None, games // 3):
        with as_on_a_gpu(most_tables):
            batch = Collector(setup, Random(), games).collect(torch.tensor(1000), rollouts)
        assert len(batch) == len(on_cpu) and not setup.growth.overflow.any()
        assert_same_decisions(batch, played)


@pytest.mark.slow
def test_a_game_stands_for_the_rollout_of_the_action_that_it_took():
    """A policy that does not sample plays on in a rollout just as it has in the game."""
    setup = setup_for(game := FlopHoldem(ranks=4))
    policy = load_policy("raise", game)
    played = Collector(setup, policy, 30, headroom=4).play(1000, policy)
    assert_same_decisions(Collector(setup, policy, 30, headroom=4).collect(1000, policy), played)
    with as_on_a_gpu(most_tables=50):
        batch = Collector(setup, policy, 30, headroom=4).collect(torch.tensor(1000), policy)
    assert_same_decisions(batch, played)


def test_a_stack_rolls_out_each_runs_own_policy_against_custom_code():
    def policy(view):  # the first run calls, and the second plays at random
        calls = torch.tensor([0.0, 1, 0]).expand_as(view.legal[0])
        return torch.stack([calls, Random()(view)[1]])

    setup = replace(
        setup_for(FlopHoldem(ranks=3), backend="torch", opponents=[Custom()]), seeds=[0, 1]
    )
    on_cpu = Collector(setup, policy, 20).collect(0, policy)
    with as_on_a_gpu():
        batch = Collector(setup, policy, 20).collect(torch.tensor(0), policy)
    assert torch.equal(batch.rollouts[batch.mask], on_cpu.rollouts[on_cpu.mask])


def test_finished_tables_take_the_waiting_games():
    asked = []

    def policy(view):
        asked.append(len(view.legal))
        return Random()(view)

    idle = []
    for most_tables in (None, 50):
        with as_on_a_gpu(most_tables):
            batch = Collector(setup_for(TWO), policy, 1000, headroom=1.1).collect(0)
        assert set(asked) == {most_tables or 1000}
        idle.append(1 - batch.mask.sum() / sum(asked))
        asked.clear()
    assert idle[0] > 0.6 and idle[1] < 0.25


@pytest.mark.parametrize(("games", "size"), [(1, 4), (30, 7), (300, 64), (300, 5000)])
@pytest.mark.parametrize("trim", [False, True])
def test_an_epoch_has_each_decision_once(games, size, trim):
    played = Collector(setup_for(Kuhn()), Random(), games).collect(0, trim=trim)
    count, epochs = int(played.mask.sum()), []
    minibatches = [*played.minibatches(size, torch.arange(len(played)), epochs=2)]
    assert len({len(rows) for _, rows in minibatches}) == 1
    for epoch in minibatches[: len(minibatches) // 2], minibatches[len(minibatches) // 2 :]:
        weights, rows = (torch.stack(column) for column in zip(*epoch, strict=True))
        assert sorted(rows[weights > 0].tolist()) == [*range(count)] and rows.max() < count
        sizes = (weights > 0).sum(1)
        assert sizes.max() - sizes.min() <= 1 and weights.sum(1).mean() == pytest.approx(1)
        epochs.append(rows)
    if len(minibatches) > 2:
        assert not torch.equal(*epochs) and sizes[0] == pytest.approx(size, rel=0.2)


def test_padding_counts_in_no_sum_and_enters_no_replay():
    setup = setup_for(Leduc())
    collector, buffers = Collector(setup, Random(), 50), []
    padded, trimmed = (collector.collect(0, Random(), trim=trim) for trim in (False, True))
    assert torch.equal(padded.sums_by_observation(padded.rollouts), trimmed.payoff_sums().float())
    assert torch.equal(padded.visits(), trimmed.visits())
    for size in (70, 500):  # a batch overflows the first, and three wrap around the second
        buffers = [ReplayBuffer(setup, size) for _ in range(2)]
        for _ in range(3):
            for buffer, batch in zip(buffers, (padded, trimmed), strict=True):
                buffer.add(batch)
        torch.testing.assert_close(*(each.state_dict() for each in buffers), rtol=0, atol=0)
        assert buffers[0].added == 3 * min(size, len(trimmed))


@pytest.mark.parametrize("batch", [8, 64], ids=["turns", "lookups"])
def test_a_policy_that_takes_illegal_actions_is_refused(batch):
    setup = setup_for(Kuhn())
    with pytest.raises(VecgameError, match="illegal action"):
        Collector(setup, lambda view: torch.eye(3)[[0] * len(view.legal)], batch).collect(0)
        setup.engine.check()


@pytest.mark.parametrize("batch", [8, 64], ids=["turns", "lookups"])
def test_a_network_that_has_diverged_ends_its_games_and_shows_its_nan(batch):
    learner = PPO(setup_for(Kuhn()), batch=batch)
    learner.optimiser.weights.fill_(torch.nan)
    assert learner.next_update()["policy/entropy"].isnan()
    learner.setup.engine.check()
    with pytest.raises(VecgameError, match="NaN"):
        learner.collector.play(0)
