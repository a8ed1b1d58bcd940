"""The league: who learns, who survives, and what a researcher sees of its members."""

from itertools import pairwise, permutations
from unittest.mock import Mock

import pytest
import torch
from learning import TWO, setup_for, trained
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vecgame import Run, TwentyOne, grade, load_policy
from vecgame.display import as_png
from vecgame.models import MLP, League, SelfPlay
from vecgame.models.networks.ensemble import Ensemble
from vecgame.models.rl import greedy_team, lineage
from vecgame.models.rl.rollouts import Batch, _round_robin
from vecgame.models.rl.scoreboard import Scoreboard


@pytest.mark.slow
def test_the_league_nears_perfect_play():
    learner = trained(League, TWO, 1_200_000, batch=1024)
    assert grade(TWO, learner.policy())["nash_conv"] < 3e-4
    assert list(learner.generations())[:4] == ["1", "2", "4", "8"]


@pytest.mark.parametrize(("size", "survivors"), [(4, None), (5, 2), (2, 1)])
def test_survivors_stay_as_they_are_and_children_start_from_their_parents(size, survivors):
    learner = League(setup_for(TWO, 12_000), batch=100, size=size, survivors=survivors)
    kept = survivors or size // 2

    def weights():
        """By member, where the ensemble has them by rank."""
        return learner._members.optimiser.weights[learner._lineage.members.argsort()]

    for generation in range(1, 5):
        order, before = learner._lineage.members, weights()
        while learner._lineage.generations < generation:
            learner.next_update()
        ranked = weights()
        assert all(torch.equal(before[member], ranked[member]) for member in order[:kept])
        order = learner._lineage.members
        assert not any(torch.equal(ranked[order[0]], earlier) for earlier in before)
        assert len({each.sum().item() for each in ranked}) == size  # nobody is replaced yet
        learner._breed()
        for place, child in enumerate(order[kept:]):
            assert torch.equal(weights()[child], ranked[order[place % kept]])


@pytest.mark.slow
def test_a_league_of_any_size_keeps_up_with_self_play():
    def nash_conv(kind, **settings):
        return grade(game, trained(kind, game, 600_000, **settings).policy())["nash_conv"]

    game = TwentyOne(players=3, decks=0)
    alone = nash_conv(SelfPlay)
    assert nash_conv(League, size=6, survivors=3) < 3 * alone
    assert nash_conv(League, size=16, survivors=15) < 3 * alone


def test_children_of_one_parent_come_to_differ():
    learner = League(setup_for(TWO, 12_000), batch=100, size=4, survivors=1)
    for _ in range(3):
        learner.next_update()
    assert len(learner._children.optimiser.weights.unique(dim=0)) == 3


def test_in_the_middle_of_a_generation_the_policy_has_learned_from_its_games():
    learner = League(setup_for(TWO, 12_000_000), batch=1000, generation=1_000_000)
    untrained = grade(TWO, learner.policy())["nash_conv"]
    for _ in range(40):
        learner.next_update()
    assert not learner._lineage.generations
    assert grade(TWO, learner.policy())["nash_conv"] < untrained / 2


@pytest.mark.parametrize(("players", "seats"), [(4, 2), (4, 4), (9, 4), (2, 3)])
def test_everyone_meets_everyone_and_has_each_seat_as_often(players, seats):
    lineups = _round_robin(torch.arange(players * (players - 1)), players, torch.arange(seats))
    met = {pair for lineup in lineups.tolist() for pair in permutations(set(lineup), 2)}
    assert met == {*permutations(range(players), 2)}
    assert all(seat.bincount().tolist() == [players - 1] * players for seat in lineups.T)


def test_only_new_networks_are_tabulated_and_the_lookups_are_right(monkeypatch):
    tabulated = Mock(wraps=greedy_team.map_values)
    monkeypatch.setattr(greedy_team, "map_values", tabulated)
    learner = League(setup_for(TWO, 12_000), batch=100, survivors=3)
    while learner.games < 6000:
        learner.next_update()
    assert tabulated.call_count == 4 + learner._lineage.generations - 1  # all, then each child
    team = learner._actor._team
    lookups = team.lookups.clone()
    team._tabulate()
    assert torch.equal(team.lookups, lookups)


@pytest.mark.parametrize(("lead", "order"), [(0, [2, 1, 0]), (0.1, [0, 2, 1]), (-0.1, [2, 1, 0])])
def test_an_older_member_ranks_first_only_if_it_is_significantly_better(lead, order):
    """Network 0 holds and the others hit, where holding leads by `lead` in the mean."""
    networks = [MLP(TWO, []) for _ in range(3)]
    for number, network in enumerate(networks):
        network.layers[0].weight.data.zero_()
        network.layers[0].bias.data = torch.tensor([0.5, min(number, 1), 0])
    observation, legal = TWO.observations()
    value = torch.randn(len(legal), 2, generator=torch.Generator().manual_seed(0)) / 4
    value += torch.tensor([lead + 0.005, 0]) - value.mean(0)
    board = Scoreboard(Ensemble.of(networks), (), torch.device("cpu"))
    board.add(Batch(observation, legal, value, (value > 0).float()))
    assert board.close(births=torch.tensor([1, 2, 3])).tolist() == order
    holding, hitting = (board.latest[0, order.index(network)] for network in (0, 1))
    assert holding - hitting == pytest.approx(lead + 0.005, abs=1e-6)


@pytest.mark.slow
def test_members_have_curves_can_be_loaded_and_show_their_descent(cli):
    keys = "game.players=2", "learner=league", "learner.size=3", "learner.survivors=1"
    result = cli.train(*keys, "games=6e4", "grades=4", "out=run")
    run, game, names = Run("run"), TwentyOne(players=2), ["member_0", "member_1", "member_2"]
    assert [*run.members] == names and not {*names, "best"} & {*run.generations}
    last = run.metrics[-1]
    assert last[f"league/{result['champion']}/nash_conv"] == last["nash_conv"]
    assert sorted(last[f"league/{name}/rank"] for name in names) == [1, 2, 3]
    for name in names:
        exact = grade(game, load_policy(f"run:{name}", game))["nash_conv"]
        assert last[f"league/{name}/nash_conv"] == pytest.approx(exact, rel=2e-3, abs=1e-5)

    generations = result["lineage"]
    assert len(generations) >= 12 and generations[-1]["games"] == result["games"]
    for earlier, later in pairwise(generations):
        assert later["parents"] == [earlier["ranking"][0]] * 3
    assert "league/lineage" in EventAccumulator("run").Reload().Tags()["images"]
    assert as_png(lineage.draw(generations)).startswith(b"\x89PNG")

    assert cli.evaluate("task=crossplay", "policy=run:members", "games=900")["policies"] == names
    assert "it has 1, 2, 4, 8" in cli.refusal("evaluate", "policy=run:member_3")
    assert cli.train("resume=run", "games=7e4")["lineage"][: len(generations)] == generations
