"""A stack learns what its members would alone, on the CPU's two paths and on a GPU's."""

from contextlib import nullcontext

import pytest
import torch
from graph_stand_in import graphs_on_the_cpu
from learning import TWO, setup_for

from vecgame import Blackjack, Leduc, TwentyOne
from vecgame.engines import open_engine
from vecgame.grading.exact import solver_for
from vecgame.models import MLP, League, Random, SelfPlay, Setup, Threshold
from vecgame.models.learners import league
from vecgame.models.learners.selfplay import SelfPlayStack

pytestmark = pytest.mark.filterwarnings(
    "error:.*cannot run from a CUDA graph", "ignore:.*exploited"
)
REAL = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda")],
)
# Between them, these change every setting in which members may differ.
SETTINGS = [
    {},
    {"lr": 0.02, "focus": 0.3, "epsilon": 0.5, "betas": (0.5, 0.9), "weight_decay": 0.3},
    {"epsilon": 0, "max_grad_norm": 0.01, "ema_span": 1, "advantage_weight": 0.5},
    {"value_weight": 2, "win_weight": 1},
]


def members(game, settings=SETTINGS, batch=256, device="cpu", backend="auto", **more):
    engine, network = open_engine(game, device, backend), lambda: MLP(game, [16, 8], "tanh")
    return [
        SelfPlay(Setup(engine, network, seed, games=10**5, **more), batch=batch, redraws=2, **own)
        for seed, own in enumerate(settings)
    ]


def test_the_settings_above_are_all_that_may_differ():
    assert {key for own in SETTINGS for key in own} == SelfPlayStack.may_differ


@pytest.mark.parametrize(
    ("game", "options"),
    [
        (TWO, {}),
        (TWO, {"batch": 2048}),
        (TWO, {"backend": "torch", "tables": 300}),
        (Blackjack(), {}),
        (Leduc(), {"opponents": [Random(), Random()]}),
    ],
    ids=["stacked", "one by one", "tensors", "blackjack", "opponents"],
)
def test_the_first_updates_equal_those_of_lone_runs(game, options):
    alone, stack = members(game, **options), SelfPlayStack(members(game, **options))
    batch = stack._actor.collect(0)
    for place, learner in enumerate(alone):
        own = [column[place] for column in batch]
        assert all(map(torch.equal, own, learner._actor.collect(0)))
        learner._actor.after_loading()
    stack._actor.after_loading()
    for _ in range(3):
        curves = {**stack.next_update(), **stack.diagnostics()}
        for place, learner in enumerate(alone):
            expected = {**learner.next_update(), **learner.diagnostics()}
            torch.testing.assert_close({k: v[place] for k, v in curves.items()}, expected)
    for learner, member in zip(alone, stack.members, strict=True):
        assert (member.games, member.updates) == (learner.games, learner.updates)
        torch.testing.assert_close(member.state_dict(), learner.state_dict())


@pytest.mark.parametrize("batch", [256, 2048])
def test_a_member_that_diverges_leaves_the_others_untouched(batch):
    stacks = [SelfPlayStack(members(TWO, [{}, {"lr": lr}, {}], batch)) for lr in (0.01, 1e38)]
    for stack in stacks:
        for _ in range(8):
            curves = stack.next_update()
    assert curves["loss/action"].isfinite().tolist() == [True, False, True]
    for place in (0, 2):
        healthy, beside = (stack.members[place].state_dict() for stack in stacks)
        torch.testing.assert_close(healthy, beside, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", REAL])
def test_replays_equal_eager_updates_and_a_gpu_tabulates_as_a_lone_run_does(device):
    with graphs_on_the_cpu() if device == "cpu" else nullcontext():
        eager, replayed = (
            SelfPlayStack(members(TWO, device=device, wants_graphs=graphs))
            for graphs in (False, True)
        )
        for _ in range(14):
            found = [{**each.next_update(), **each.diagnostics()} for each in (eager, replayed)]
            torch.testing.assert_close(*found, rtol=0, atol=0)
        assert replayed.members[0].setup.graphs.enabled
        team = replayed._actor._team
        stacked = team.lookups.clone()
        for player in range(len(SETTINGS)):
            team._tabulate(player)
        assert (team.lookups != stacked).float().mean() < 1e-3  # rounding can move a priority
    for one, other in zip(eager.members, replayed.members, strict=True):
        torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("graphs", [False, True])
def test_an_updates_launches_do_not_grow_with_the_members_and_it_never_reads_on_the_host(graphs):
    launches = []
    for size in (2, 7):
        with graphs_on_the_cpu() as gpu:
            stack = SelfPlayStack(members(Blackjack(), [{}] * size, 512, wants_graphs=graphs))
            for _ in range(7):
                stack.next_update()
            gpu.waits.clear()
            gpu.launches.clear()
            stack.next_update()
            assert gpu.waits == []
            launches.append(gpu.launches)
    assert launches[0] == launches[1] and (len(launches[0]) < 20 or not graphs)


def test_a_leagues_children_learn_as_a_stack_what_they_would_one_by_one(monkeypatch):
    def trained():
        learner = League(setup_for(TWO, 10**5), batch=64, generation=600, size=5, survivors=2)
        for _ in range(4):
            learner.next_update()
        return learner

    stacked = trained()
    monkeypatch.setattr(league, "can_be_stacked", lambda network: False)
    one_by_one = trained()
    assert (len(stacked._learning), len(one_by_one._learning)) == (1, 3)
    assert stacked._lineage.as_json() == one_by_one._lineage.as_json() and stacked._lineage.rankings
    torch.testing.assert_close(stacked.state_dict(), one_by_one.state_dict())


@pytest.mark.parametrize("game", [TWO, TwentyOne(players=3)], ids=["infinite", "real"])
def test_policies_that_are_graded_together_get_their_own_grades(game):
    solver = solver_for(game).for_curves()
    policies = [Threshold(game, 14), Random(), Threshold(game, 18)]
    for found, policy in zip(solver.grade_together(policies), policies, strict=True):
        torch.testing.assert_close(found, solver.grade(policy), rtol=1e-9, atol=1e-12)
