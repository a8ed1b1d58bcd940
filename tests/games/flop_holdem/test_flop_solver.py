"""The solver of flop hold'em: against the general tree solver, known figures and the simulator."""

from functools import cache
from itertools import combinations, pairwise

import pytest
import torch

from vecgame import FlopHoldem, Policy, Run, VecgameError, grade, load_policy, match
from vecgame.chance import below
from vecgame.core import COUNTER
from vecgame.display import as_png
from vecgame.engines.devices import CPU
from vecgame.games.flop_holdem import kernel as k
from vecgame.games.flop_holdem import tabular
from vecgame.games.flop_holdem.deals import packed
from vecgame.games.flop_holdem.ranges import Flops, holdings
from vecgame.grading.exact import solver_for
from vecgame.grading.tree_solver import TreeSolver

SMALL, FULL = FlopHoldem(ranks=2), FlopHoldem()


class Whimsical(Policy):
    """An arbitrary mixed policy that depends on every field."""

    def __init__(self, phase=0):
        self.phase = phase

    def __call__(self, view):
        angles = view.observation.float() @ torch.arange(1.0, 1 + view.observation.shape[1])
        weights = (1.1 + (angles[:, None] + self.phase + 2 * torch.arange(3)).sin()) * view.legal
        return weights / weights.sum(1, keepdim=True)


@cache
def every_small_deal():
    deals = []
    for first in combinations(range(8), 2):
        for second in combinations(sorted({*range(8)} - {*first}), 2):
            rest = sorted({*range(8)} - {*first, *second})
            deals += [first + second + flop for flop in combinations(rest, 3)]
    return torch.stack([*map(packed, torch.tensor(deals).split([2, 2, 3], 1))])


class DealtAtOnce(FlopHoldem):
    """One draw chooses the whole deal, so that the tree solver can list them all."""

    kernel, chance_outcomes = None, (28 * 15 * 4,)

    def deal(self, s):
        counter = s[COUNTER].clone()
        super().deal(s)
        s[k.CARD_0 : k.BOARD + 1] = every_small_deal()[:, below(counter, 28 * 15 * 4)]
        s[k.FLOP_0 :] = k.flop_fields(
            self.constants, s[k.CARD_0 : k.BOARD], s[k.BOARD].expand(2, -1)
        )
        s[COUNTER] = counter + 1


@pytest.mark.slow
def test_on_a_small_deck_it_agrees_with_the_tree_solver():
    general, own = TreeSolver(DealtAtOnce(ranks=2)), solver_for(SMALL)
    assert not general.tree.is_ambiguous
    policies = [Whimsical(0), Whimsical(1), load_policy("raise", SMALL)]
    for policy, found in zip(policies, own.grade_together(policies), strict=True):
        for name, figure in general.grade(policy).items():
            assert found[name] == pytest.approx(figure, abs=1e-5)
    for lineup in policies[:2], [own.best_response(policies[0]), policies[0]]:
        assert own.lineup_values(lineup) == pytest.approx(general.lineup_values(lineup), abs=1e-5)
    average = tabular.TablePolicy(SMALL)
    average.table = tabular.solve(SMALL, 128, CPU)
    assert general.grade(average)["nash_conv"] < 0.005


@pytest.mark.slow
def test_simple_policies_have_their_known_grades():
    policies = [load_policy(name, FULL) for name in ("random", "call", "raise")]
    grades = [found["nash_conv"] for found in solver_for(FULL).grade_together(policies)]
    assert grades == pytest.approx([3.044531, 0.776611, 2.252922], abs=1e-5)


@pytest.mark.slow
def test_a_best_response_wins_in_simulation_what_the_solver_says():
    """Against random play the two seats' best responses win 3.044531 in all."""
    response, opponent = (load_policy(name, FULL) for name in ("best_response:random", "random"))
    played = match(FULL, response, opponent, games=600_000, device="cpu")
    assert abs(played.mean - 3.044531 / 2) < 4 * played.stderr < 0.02


@pytest.mark.parametrize("at_showdown", [False, True])
def test_the_kernel_equals_the_tensors(at_showdown):
    flops = holdings(FULL, CPU).flops(100)
    ranges = torch.rand(3, len(flops.fields), generator=torch.Generator().manual_seed(0))
    expected = flops.on_tensors(ranges, at_showdown)
    torch.testing.assert_close(flops.against(ranges, at_showdown), expected, rtol=1e-5, atol=1e-3)


def test_a_gpus_way_gives_the_same_grade(monkeypatch):
    def on_tensors(flops, other, at_showdown):
        return flops.on_tensors(other.flatten(0, -2), at_showdown).view_as(other)

    expected = grade(game := FlopHoldem(ranks=4), Whimsical())["nash_conv"]
    response = solver_for(game).best_response(Whimsical())
    value = grade(game, response)["value"]
    monkeypatch.setattr(Flops, "against", on_tensors)
    monkeypatch.setattr("vecgame.games.flop_holdem.ranges._FLOPS_AT_ONCE", {"cpu": 64})
    holdings.cache_clear()
    assert grade(game, response)["value"] == pytest.approx(value, abs=1e-5)  # a table still fits
    assert grade(game, Whimsical())["nash_conv"] == pytest.approx(expected, rel=1e-5)


def test_optimal_is_solved_when_it_first_acts_and_then_read_from_disk(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    policy = tabular.Optimal(SMALL)
    assert not [*tmp_path.rglob("*.safetensors")]
    first = grade(SMALL, policy)
    (file,) = tmp_path.rglob("*.safetensors")
    with monkeypatch.context() as patch:
        patch.setattr(tabular, "solve", None)
        assert grade(SMALL, tabular.Optimal(SMALL)) == first
    file.write_bytes(file.read_bytes()[:-100])  # as after a kill
    assert grade(SMALL, tabular.Optimal(SMALL)) == first
    assert first["nash_conv"] < 0.02
    with pytest.raises(VecgameError, match="a deck of 2 ranks"):
        grade(FlopHoldem(ranks=3), policy)


def test_grades_are_far_enough_apart_to_take_little_of_a_run(cli):
    gap = solver_for(SMALL).games_between_grades()
    cli.train("game=flop_holdem", "game.ranks=2", f"games={5 * gap}", "learner.batch=16", "out=run")
    graded = [0, *(row["games"] for row in Run("run").metrics if "nash_conv" in row)]
    assert len(graded) > 3 and min(b - a for a, b in pairwise(graded)) >= gap


@pytest.mark.slow
def test_the_preset_learns_and_is_graded_and_drawn(cli, monkeypatch):
    monkeypatch.setattr(tabular, "solve", None)  # training never waits for `optimal`
    keys = "game.ranks=4", "games=2e5", "learner.batch=2048", "learner.minibatch=1024"
    result = cli.train("experiment=flop_holdem", *keys, "out=run")
    assert result["nash_conv"] < 0.4  # random play has 2.5
    assert cli.evaluate("task=exact", "policy=run")["nash_conv"] == pytest.approx(
        result["nash_conv"]
    )
    run = Run("run")
    assert as_png(solver_for(run.game).sketch(run.policy, "run")())
