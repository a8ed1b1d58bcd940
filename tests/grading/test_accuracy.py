"""A network's values and chance of winning: the exact ones, their errors, and their bounds."""

import json

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vecgame import Blackjack, Kuhn, Leduc, Policy, Run, TwentyOne, View, grade
from vecgame.engines import Redraws, open_engine
from vecgame.engines.listing import rows_in_listing
from vecgame.grading.exact import policy_values, solver_for
from vecgame.models import MLP, NetworkPolicy
from vecgame.models.networks.outputs import of_legal_actions
from vecgame.teams import Policies

SMALL = "game.players=2", "game.decks=0", "games=2e4", "grades=2"
SPLIT = Blackjack.actions.index("split")


class Whimsical(Policy):
    """An arbitrary mixed policy that depends on every field. It never splits."""

    def __call__(self, view):
        angles = (view.observation * torch.arange(1, 1 + view.observation.shape[1])).sum(1)
        actions = torch.arange(view.legal.shape[1])
        weights = (1.2 + (angles[:, None] + actions).sin()) * view.legal * (actions != SPLIT)
        return weights / weights.sum(1, keepdim=True)


def decisions_with_rollouts(game, policy, games, redraws):
    """Each decision of simulated games: its row in the listing, and its rollouts' results."""
    engine, found = open_engine(game, "cpu"), []
    team, tables = Policies(engine, [policy]), engine.first_games(0, torch.arange(games))
    state = engine.look(tables.words)
    while len(state.legal):
        view = View(state.observation, state.legal, game=game)
        lineups = torch.zeros((len(view.legal), game.seats), dtype=torch.int64)
        values, wins = engine.action_values(tables, team, lineups, Redraws(redraws))
        results = torch.column_stack([values, (wins * policy(view)).sum(1)])
        found.append((rows_in_listing(game, view), view.legal, results))
        ended = engine.step(tables.words, team.act(view, lineups[:, 0], tables.counters)).done
        tables.counters.add_(1)
        tables = tables[(~ended).nonzero()[:, 0]]
        state = engine.look(tables.words)
    rows, legal, results = map(torch.cat, zip(*found, strict=True))
    return (each[legal.sum(1) > 1] for each in (rows, results))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "redraws"),
    [
        (TwentyOne(2, decks=0), 64),
        (TwentyOne(2, decks=1), 64),
        (TwentyOne(3, decks=1, payoff="rank"), 16),
        (TwentyOne(), 16),
        (Blackjack(decks=0), 64),
        (Blackjack(decks=1, late_surrender=True), 64),
        (Blackjack(dealer_peek=False, original_bets_only=True), 64),
        (Blackjack(early_surrender="any"), 64),
        (Leduc(), 0),
    ],
    ids=str,
)
def test_exact_values_are_the_means_of_rollouts(game, redraws):
    """Overall, and in eight arbitrary groups of the observations, in which no errors cancel."""
    games, truth = 30_000, policy_values(game, Whimsical())
    rows, results = decisions_with_rollouts(game, Whimsical(), games, redraws)
    listed = rows_in_listing(game, truth.views)
    exact = truth.values[listed.argsort()][rows]
    for output, errors in enumerate((results - exact).T):
        for group in [rows >= 0, *(rows % 8 == number for number in range(8))]:
            if len(own := errors[group & exact[:, output].isfinite()]) > 100:
                # The decisions of one game are not independent, so 6 stands for about 4.
                assert own.mean().abs() <= 6 * own.std() / len(own) ** 0.5 + 1e-6
    assert exact.isfinite().sum(0)[[0, 1, -1]].min() > games / 4
    visits = truth.visits[truth.views.legal.sum(1) > 1].sum()
    assert len(rows) / games == pytest.approx(float(visits), rel=0.015)


class Informed(Whimsical):
    """It knows its exact values, but for an error that depends on the seat."""

    gives_estimates = True

    def __init__(self, game):
        self.truth = policy_values(game, Whimsical())

    def estimates(self, view):
        exact = self.truth.values[rows_in_listing(view.game, view)]
        return exact + torch.tensor([0.1, 0, -0.2]) * view.field("seat")[:, None]


def test_an_error_counts_each_decision_as_often_as_it_is_met():
    game = TwentyOne(2, decks=0)
    rows, _ = decisions_with_rollouts(game, Whimsical(), 50_000, 1)
    share = float(game.observations()[0][rows, 0].float().mean())  # of the second seat
    errors = [grade(game, Informed(game))[f"error/{name}"] for name in ("hold", "hit", "win")]
    assert errors == pytest.approx([0.1 * share**0.5, 0, 0.2 * share**0.5], rel=0.01, abs=1e-6)
    assert "error/win" not in grade(game, Whimsical())


def test_policies_that_are_solved_together_have_their_own_errors():
    game = TwentyOne(3)
    solver, policies = solver_for(game).for_curves(), []
    for seed in range(3):
        torch.manual_seed(seed)
        policies.append(NetworkPolicy(MLP(game, [8], win_per_action=True)))
    for found, policy in zip(solver.grade_together(policies), policies, strict=True):
        expected = solver.errors(policy)
        assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-5)
        assert len(expected) == 3


@pytest.mark.parametrize(
    ("keys", "outputs"),
    [
        (SMALL, ["hold", "hit", "win"]),
        (("game=blackjack", *SMALL[2:]), ["stand", "hit", "double", "split", "win"]),
    ],
)
def test_every_grade_has_the_errors_that_task_exact_finds(cli, keys, outputs):
    cli.train(*keys, "out=run")
    exact, names = cli.evaluate("task=exact", "policy=run"), [f"error/{name}" for name in outputs]
    grades = [row for row in Run("run").metrics if "value/seat_0" in row]
    assert [[key for key in row if key.startswith("error/")] for row in grades] == [names] * 2
    assert [grades[-1][name] for name in names] == pytest.approx([exact[name] for name in names])
    assert "values" in EventAccumulator("run").Reload().Tags()["images"]


@pytest.mark.parametrize("bounds", [(0, 1), (-8, 8), (0, 10)])
def test_bounds_keep_the_best_action_and_the_values_between_them(bounds):
    torch.manual_seed(0)
    values, legal = bounds[1] * torch.randn(5000, 3), torch.rand(5000, 3) < 0.8
    legal[:, 0] = True
    plain, bounded = (of_legal_actions(values, legal, each) for each in (None, bounds))
    assert torch.equal(bounded.argmax(1), plain.argmax(1))
    assert torch.equal(bounded.isfinite(), legal)
    assert bounded[legal] == pytest.approx(values[legal].clamp(*bounds), abs=2e-5)
    assert bounds[0] <= bounded[legal].min() and bounded.max() <= bounds[1]


def test_the_chance_of_winning_is_that_of_the_best_legal_action():
    network, (observation, legal) = MLP(Leduc(), [8], win_per_action=True), Leduc().observations()
    with torch.no_grad():
        network.layers[-1].weight.zero_()
        network.layers[-1].bias.copy_(torch.tensor([0.0, 1, 2, -3, -4, -5]))
    expected = torch.where(legal[:, 2], -5.0, -4.0)
    assert torch.equal(network(observation, legal)[:, 3], expected) and not legal[:, 2].all()
    wins = NetworkPolicy(network).win_chances(View(observation, legal))
    assert torch.equal(wins, expected.sigmoid())


def test_explain_gives_the_exact_figures_of_the_runs_own_play(cli):
    cli.train(*SMALL, "out=run")
    run = Run("run")
    # The last seat has 21 and the other 20. Any hit busts it.
    exact = run.explain(hands=[[10, 10], [10, 9, 2]], seat=1)["exact"]
    assert exact["values"] == pytest.approx({"hold": 1, "hit": 0})
    assert exact["win"] == (run.ask(hands=[[10, 10], [10, 9, 2]], seat=1) == "hold")

    cli.train("game=kuhn", "games=2000", "grades=1", "out=kuhn")
    said = Run("kuhn").explain(card="K", history="r")
    assert said["values"] is None
    assert said["exact"]["values"] == pytest.approx({"fold": -1, "call": 2})
    assert Kuhn().reward_range == (-2, 2)


def test_a_blackjack_hand_shows_the_network_beside_the_exact_values(cli):
    cli.train("game=blackjack", "game.decks=0", *SMALL[2:], "out=run")
    found = cli.evaluate("task=hand", "policy=run", "hand=[10,6]", "upcard=10")
    assert found["network"] == Run("run").explain(hand=[10, 6], upcard=10)
    assert "exact for its play" in cli.printed
    for action in ("stand", "double"):  # after which no policy has a say
        assert found["network"]["exact"]["values"][action] == pytest.approx(
            found["actions"][action]
        )


@pytest.mark.slow
def test_an_export_has_the_runs_three_outputs(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    cli.train(*SMALL, "out=run")
    cli.evaluate("task=export", "policy=run", "out=exported")
    run, table = Run("run"), np.load("exported/policy.npz")
    values, win = run.policy.values(view := View(*run.game.observations()))
    assert np.array_equal(table["observation"], view.observation)
    assert table["values"] == pytest.approx(values.numpy(), abs=1e-5)
    assert table["win"] == pytest.approx(win.numpy(), abs=1e-5)
    assert np.array_equal(table["action"], run.policy(view).argmax(1))
    assert table["values"].min() == 0 and table["values"].max() <= 1

    session = onnxruntime.InferenceSession("exported/policy.onnx")
    inputs = {"observation": table["observation"].astype(np.int64), "legal": table["legal"]}
    for name, found in zip(["action", "values", "win"], session.run(None, inputs), strict=True):
        assert found == pytest.approx(table[name], abs=1e-5)
    for key, names in session.get_modelmeta().custom_metadata_map.items():
        if key in ("fields", "actions"):
            assert json.loads(names) == [*getattr(run.game, key)] == table[key].tolist()
    assert {"fields", "actions"} <= session.get_modelmeta().custom_metadata_map.keys()


@pytest.mark.parametrize("keys", [(), ("policy=optimal",)])
def test_only_a_network_is_exported(cli, keys):
    assert "takes a run that has a network" in cli.refusal("evaluate", "task=export", *keys)
