"""Self-play learns from simulated games alone, and its settings do what they say."""

import copy
import math
from typing import get_args

import pytest
import torch
from learning import TWO, assert_same_state, setup_for, trained
from torch.nn.utils import parameters_to_vector

from vecgame import Blackjack, Env, Holdem, Trainer, TwentyOne, View, grade, train
from vecgame.engines import Redraws, open_engine
from vecgame.engines.threads import threads
from vecgame.models import MLP, NetworkPolicy, Random, SelfPlay
from vecgame.models.networks.mlp import Activation
from vecgame.models.networks.outputs import outputs
from vecgame.models.rl.greedy_team import EpsilonGreedyTeam, GreedyTeam
from vecgame.models.rl.losses import calibration_error
from vecgame.policy import tabulate
from vecgame.teams import Policies


@pytest.mark.slow
def test_the_default_job_learns_four_player_21(cli):
    """With a tenth of its budget. Holding on 17 has a NashConv of about 0.16."""
    run = train("games=2e6", "grades=2", "out=run")
    assert run.game == TwentyOne(players=4, decks=1)
    first, last = (row["nash_conv"] for row in run.metrics if "nash_conv" in row)
    assert last < 0.002 and last < first / 3
    assert run.ask(hands=[[10, 10], [10, 7], [10, 8], [10, 6]], seat=3) == "hit"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "metric", "bound"), [(TWO, "nash_conv", 3e-4), (Blackjack(decks=0), "regret", 5e-4)]
)
def test_selfplay_nears_perfect_play_with_no_solver(game, metric, bound):
    learner = trained(SelfPlay, game, 1_500_000)
    assert grade(game, learner.policy())[metric] < bound
    assert learner.diagnostics()["calibration/win_error"] < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("game", [TWO, Blackjack()], ids=lambda game: game.name)
def test_backend_and_tables_never_change_what_is_learned(game):
    usual, *others = (
        trained(SelfPlay, game, 1536, setting, batch=512, redraws=3)
        for setting in ("backend=numba", "backend=torch", "tables=100")
    )
    for other in others:
        assert_same_state(usual, other)


@pytest.mark.slow
def test_collecting_on_another_thread_never_changes_what_is_learned(cli):
    def learner(count):
        keys = "game.players=3", "games=6e4", "learner.batch=512", "grades=1"
        with threads(count), Trainer(*keys, f"out=run{count}") as trainer:
            assert trainer.learner._actor._uses_other_threads == (count > 1)
            trainer.step()
            copy.deepcopy(trainer.learner._actor)  # while a batch is under way
            trainer.train_to_end()
        return trainer.learner

    assert_same_state(learner(2), learner(1))


def test_a_fresh_lookup_is_the_policy():
    game = TwentyOne(players=3)
    learner, fresh = SelfPlay(setup_for(game, 10**6), batch=512), 0
    for _ in range(40):
        learner.next_update()
        if table := learner.fresh_lookup():
            fresh += 1
            assert torch.equal(tabulate(table, game), tabulate(learner.policy(), game))
    assert 0 < fresh < 10


def test_a_subclass_with_its_own_policy_or_budget_gets_them():
    class Mine(SelfPlay):
        def policy(self):
            return Random()

    learner = trained(Mine, TWO, 64, batch=64)
    assert not learner.keeps_lookup
    before = learner._trainer.optimiser.weights.clone()
    learner.budget = 640
    learner.next_update()
    assert not torch.equal(learner._trainer.optimiser.weights, before)


def test_an_mlp_that_was_altered_runs_as_it_stands():
    hooked, replaced, view = MLP(TWO, [4]), MLP(TWO, [4]), View(*TWO.observations())
    hooked.layers[1].register_forward_hook(lambda _, __, out: 0 * out)
    replaced.layers[1] = torch.nn.Sequential(replaced.layers[1], torch.nn.Dropout(1))
    assert not outputs(hooked, view)[0].any() and not outputs(replaced, view)[0].any()


def test_even_redraws_have_the_same_mean_and_less_noise():
    engine = open_engine(TWO, "cpu")
    tables = engine.first_games(0, torch.arange(20_000))
    team, lineups = Policies(engine, [Random()]), torch.zeros(20_000, 2, dtype=torch.int64)

    def values(redraws):
        return engine.action_values(tables, team, lineups, redraws)[0][:, 1]

    truth = values(Redraws(400))
    independent, even = (values(Redraws(6, stratified)) - truth for stratified in (False, True))
    assert even.mean().abs() < 4 * even.std() / 20_000**0.5
    assert even.var() < 0.9 * independent.var()


def trainer_and_batch(game, **settings):
    learner = SelfPlay(setup_for(game), batch=2000, redraws=2, **settings)
    return learner._trainer, learner._actor.collect(0)


@pytest.mark.parametrize("skips_rows", [True, False], ids=["as-on-a-cpu", "as-on-a-gpu"])
def test_finished_games_and_illegal_actions_teach_nothing(skips_rows, monkeypatch):
    trainer, batch = trainer_and_batch(Blackjack())
    finished = ~batch.has_state
    assert 0.1 < finished.float().mean() < 0.9
    monkeypatch.setattr(torch.Tensor, "is_cpu", skips_rows, raising=False)
    clean = trainer._sums(*batch)
    batch.value[~batch.legal] = torch.nan
    batch.value[finished] = batch.win[finished] = batch.observation[finished] = 1
    assert torch.equal(trainer._sums(*batch), clean)


@pytest.mark.parametrize(
    ("settings", "lr_share"),
    [
        ({}, lambda progress: 1 - progress),
        ({"schedule": "constant", "betas": (0.5, 0.8)}, lambda progress: 1),
        (
            {"schedule": "cosine", "weight_decay": 3, "max_grad_norm": 0.05},
            lambda progress: math.cos(math.pi * progress / 2) ** 2,
        ),
    ],
)
def test_the_optimiser_steps_as_torch_adamw_does(settings, lr_share):
    trainer, batch = trainer_and_batch(TWO, lr=1e-3, warmup=2, **settings)
    weights = trainer.optimiser.weights.clone().requires_grad_()
    betas, decay = settings.get("betas", (0.8, 0.99)), settings.get("weight_decay", 0)
    adam = torch.optim.AdamW([weights], 1e-3, betas, weight_decay=decay)
    for step in range(5):
        sums = trainer._sums(*batch)
        weights.grad = sums[: len(weights)] / sums[-1]
        norm = torch.nn.utils.clip_grad_norm_([weights], settings.get("max_grad_norm", math.inf))
        adam.param_groups[0]["lr"] = lr = 1e-3 * lr_share(step / 5) * (1 if step else 1 / 2)
        adam.step()
        curves = trainer.learn(batch, step / 5, step)
        assert curves["optimiser/lr"] == pytest.approx(lr, rel=1e-5)
        assert curves["optimiser/grad_norm"] == pytest.approx(float(norm)) and norm > 0.05
    torch.testing.assert_close(trainer.optimiser.weights, weights.detach())


@pytest.mark.parametrize(("games", "updates"), [(10**12, 20), (100 * 64, 10)])
def test_the_warmup_takes_its_updates_or_a_tenth_of_a_short_run(games, updates):
    learner = SelfPlay(setup_for(TWO, games), batch=64, lr=1e-3, warmup=20, schedule="constant")
    rates = [float(learner.next_update()["optimiser/lr"]) for _ in range(updates + 1)]
    assert rates[0] == pytest.approx(1e-3 / 20) and rates == sorted(rates)
    assert rates[-3] < 0.96e-3 and rates[-1] == pytest.approx(1e-3)


@pytest.mark.parametrize(("span", "rates"), [(0, [1, 1, 1]), (1, [1, 1 / 2, 1 / 3])])
def test_the_ema_spans_none_or_all_of_the_steps(span, rates):
    (trainer, batch), expected = trainer_and_batch(TWO, ema_span=span), 0
    for rate in rates:
        trainer.learn(batch, progress=0, updates=400)
        expected = expected + rate * (trainer.optimiser.weights - expected)
    torch.testing.assert_close(parameters_to_vector(trainer.ema.parameters()), expected)


def test_the_gradient_is_the_weighted_sum_of_the_three_losses():
    def gradient(*weights):
        names = "advantage_weight", "value_weight", "win_weight"
        trainer, batch = trainer_and_batch(TWO, **dict(zip(names, weights, strict=True)))
        return trainer._sums(*batch)[: len(trainer.optimiser.weights)] / len(batch.legal)

    parts = [gradient(*weights) for weights in torch.eye(3).tolist()]
    assert all(part.any() for part in parts)
    torch.testing.assert_close(gradient(2, 3, 5), 2 * parts[0] + 3 * parts[1] + 5 * parts[2])


@pytest.mark.parametrize(("epsilon", "hits"), [(0, 0), (None, 1 / 128), (0.3, 0.15), (1, 0.5)])
def test_epsilon_is_the_share_of_random_actions(epsilon, hits):
    """A player who always holds, and samples no state, hits on half of its random actions."""
    words, games = [], 100_000
    for backend in ("numba", "torch"):
        setup = setup_for(TWO, backend=backend)
        team = EpsilonGreedyTeam(GreedyTeam(setup, setup.network(), [0.03]), 2, [epsilon])
        tables = setup.engine.first_games(0, torch.arange(games))
        state = setup.engine.look(tables.words)
        first = team.act(
            tables.view(state.observation, state.legal), state.seat.long(), tables.counters
        )
        assert abs(first.float().mean() - hits) <= 4 * (hits / games) ** 0.5
        setup.engine.finish(tables, team, torch.zeros(games, 2).long())
        words.append(tables.words)
    assert torch.equal(*words)


@pytest.mark.parametrize(
    ("hidden", "activation"), [([], "relu"), ([16], "relu"), ([16, 8], "relu"), ([16, 8], "tanh")]
)
@pytest.mark.parametrize("game", [Blackjack(), Holdem(2)], ids=lambda game: game.name)
def test_the_networks_lookup_equals_its_product(game, hidden, activation):
    state = Env(game, 500, device="cpu", backend="torch").reset()
    network, views = MLP(game, hidden, activation), (state.observation, state.legal)
    both = network.compute(views[0]), network(*views)
    torch.testing.assert_close(*both)
    gradients = (torch.autograd.grad(x.sin().mean(), [*network.parameters()]) for x in both)
    torch.testing.assert_close(*gradients)
    with torch.no_grad():
        torch.testing.assert_close(network.compute(views[0]), both[1])


@pytest.mark.parametrize("activation", get_args(Activation))
def test_each_activation_is_torchs_and_only_relu_runs_in_the_kernel(activation):
    network, views = MLP(TWO, [8], activation), TWO.observations()
    linear = MLP(TWO, [8])
    linear.layers = network.layers[:1]
    expected = network.layers[1](
        getattr(torch.nn.functional, activation)(linear.by_layers(views[0]))
    )
    torch.testing.assert_close(network(*views), expected)
    assert (NetworkPolicy(network).pausing_program() is not None) == (activation == "relu")


def test_calibration_error():
    chance, won = torch.tensor([0.25, 0.25, 0.95, 0.5]), torch.tensor([0, 0.5, 0.65, 9])
    live = torch.tensor([True, True, True, False])
    assert calibration_error(chance, won, live) == pytest.approx(0.1)
