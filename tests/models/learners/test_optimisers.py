"""`learner.optimizer` takes any class of `torch.optim`, or a user's own."""

import copy
from pathlib import Path

import pytest
import safetensors.torch
import torch
from graph_stand_in import graphs_on_the_cpu
from learning import assert_same_state, of_run, setup_for, stacked
from torch import nn
from torch.nn.utils import parameters_to_vector

from vecgame import Kuhn, Trainer, VecgameError, train
from vecgame.models import DQN, MLP, PPO, League, Mirror, Optimiser, SelfPlay
from vecgame.runs.checkpoint import Checkpoint
from vecgame.runs.folder import read_result

pytestmark = pytest.mark.filterwarnings(
    "error:.*cannot run from a CUDA graph", "ignore:.*exploited"
)


class Sign(torch.optim.Optimizer):
    """A user's own, with a tensor and a Python number as its state."""

    def __init__(self, parameters, lr, decay=0.5):
        super().__init__(parameters, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weights in group["params"]:
                state = self.state[weights]
                state["count"] = state.get("count", 0) + 1
                state["sum"] = group["decay"] * state.get("sum", 0) + weights.grad
                weights -= group["lr"] * state["sum"].sign() / state["count"]


ELEMENTWISE = {
    "Adadelta": {},
    "Adagrad": {"lr_decay": 0.1},
    "Adam": {"amsgrad": True},
    "Adamax": {},
    "AdamW": {"weight_decay": 0.5},
    "NAdam": {},
    "RAdam": {},
    "RMSprop": {"momentum": 0.9},
    "SGD": {"momentum": 0.9, "nesterov": True},
}
OF_TORCH = [name for name, each in vars(torch.optim).items() if isinstance(each, type)]
EVERY = [*(name for name in OF_TORCH if name != "Optimizer"), f"{__name__}.Sign"]
LEARNERS = {
    "selfplay": (SelfPlay, {"batch": 32}),
    "league": (League, {"batch": 16, "generation": 64, "survivors": 2}),
    "ppo": (PPO, {"batch": 16}),
    "mirror": (Mirror, {"batch": 10}),
    "dqn": (DQN, {"batch": 16, "minibatch": 16, "steps": 1, "buffer_size": 50}),
}
KEYS = "game=kuhn", "learner=ppo", "learner.batch=50", "games=200", "grades=1"


def new(learner, optimizer, lr=0.01, seed=0, lrs=None, **more):
    """A lone learner, or a stack with these learning rates."""
    kind, settings = LEARNERS[learner]
    setup = setup_for(Kuhn(), 10**4, lambda game: MLP(game, [4], "tanh"), seed=seed, **more)
    options = {"optimizer": optimizer, "optimizer_kwargs": ELEMENTWISE.get(optimizer), **settings}
    if lrs:
        return stacked(kind, setup, [{"lr": each} for each in lrs], **options)
    return kind(setup, lr=lr, **options)


def weights_of(learner):
    return parameters_to_vector(learner.best_network().parameters())


@pytest.mark.parametrize("optimizer", EVERY)
@pytest.mark.parametrize("learner", LEARNERS)
def test_it_trains_and_resumes_bit_for_bit(learner, optimizer):
    whole, resumed = new(learner, optimizer), new(learner, optimizer)
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))  # as before the first step
    untrained = weights_of(whole)
    for _ in range(3):
        whole.next_update()
    file = safetensors.torch.save(
        {k: t.clone().contiguous() for k, t in whole.state_dict().items()}
    )
    resumed.games, resumed.updates = whole.games, whole.updates
    resumed.load_state_dict(safetensors.torch.load(file))
    for _ in range(2):
        torch.testing.assert_close(resumed.next_update(), whole.next_update(), rtol=0, atol=0)
    assert torch.equal(weights_of(resumed), weights_of(whole))
    assert not torch.equal(weights_of(whole), untrained)


@pytest.mark.parametrize("name", [name for name in EVERY if name not in ("LBFGS", "SparseAdam")])
def test_its_steps_are_those_of_the_class_itself(name):
    ours = nn.Linear(3, 2, bias=name != "Muon")  # which takes only matrices
    theirs, options = copy.deepcopy(ours), ELEMENTWISE.get(name, {})
    wrapped = Optimiser(ours, 0.01, optimizer=name, optimizer_kwargs=options)
    direct = getattr(torch.optim, name, Sign)(theirs.parameters(), lr=0.01, **options)
    for inputs in torch.randn(3, 5, 3, generator=torch.Generator().manual_seed(0)):
        wrapped.step(ours(inputs).square().mean())
        direct.zero_grad()
        theirs(inputs).square().mean().backward()
        direct.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("learner", "optimizer"),
    [*(("ppo", name) for name in ELEMENTWISE), *((name, "NAdam") for name in LEARNERS)],
)
def test_an_elementwise_class_stacks_with_different_learning_rates(learner, optimizer):
    lrs = 0.01, 0.001
    stack = new(learner, optimizer, lrs=lrs)
    alone = [new(learner, optimizer, lr, seed) for seed, lr in enumerate(lrs)]
    for each in [stack, *alone] * 3:
        each.next_update()
    for run, lone in enumerate(alone):
        member = of_run(stack.state_dict(), run)
        torch.testing.assert_close(member, lone.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("optimizer", "has_graphs"), [("SGD", True), ("Rprop", False)])
def test_on_a_gpu_only_a_class_that_can_be_captured_is_replayed(optimizer, has_graphs):
    with graphs_on_the_cpu() as gpu:
        eager, usual = (new("selfplay", optimizer, wants_graphs=each) for each in (False, True))
        for each in [eager, usual] * 7:
            each.next_update()
    assert ("replay" in gpu.launches) == usual.setup.graphs.enabled == has_graphs
    assert_same_state(eager, usual)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "together"), [("rmsprop", 2), ("Rprop", 1), (f"{__name__}:Sign", 1)]
)
def test_a_sweep_stacks_an_elementwise_class_and_trains_another_in_turn(cli, optimizer, together):
    cli.train("-m", *KEYS, f"learner.optimizer={optimizer}", "learner.lr=0.01,0.02", "out=sweep")
    results = [read_result(Path("sweep", run)) for run in "01"]
    assert [(each["status"], each["together"]) for each in results] == [("done", together)] * 2
    lines = [line for line in cli.printed.splitlines() if "in turn" in line]
    assert ["not known to be elementwise" in line for line in lines] == [True] * (together == 1)


def test_a_run_stores_its_optimiser_with_its_settings(cli):
    keys = *KEYS, "learner.optimizer=SGD", "learner.optimizer_kwargs={momentum: 0.9}"
    train(*keys, "out=whole")
    with Trainer(*keys, "out=broken") as trainer:
        trainer.step()
    train(*keys, "resume=broken")
    whole, resumed = (Checkpoint.load(Path(run)).state for run in ("whole", "broken"))
    assert whole["optimiser.optimizer.momentum_buffer"].any()
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("RMSprob", None, "torch.optim has no learner.optimizer=RMSprob. Did you mean 'RMSprop'"),
        ("absent.Class", None, "cannot import learner.optimizer=absent.Class"),
        ("torch.nn.Linear", None, "not a subclass of torch.optim.Optimizer"),
        ("adam", {"eps": 1}, "optimizer_kwargs are for a class such as learner.optimizer=Adam"),
        ("SGD", {"momentun": 1}, "SGD refuses .*momentun"),
        ("SGD", {"momentum": -1}, "SGD refuses .*momentum"),
        ("SGD", {"lr": 1}, "set learner.lr"),
        ("Adam", {"betas": [0.9]}, "Adam refuses"),
        ("Adam", {"fused": True, "foreach": True}, "Adam refuses"),
    ],
)
def test_a_bad_name_or_setting_is_refused(name, options, cause):
    with pytest.raises(VecgameError, match=cause):
        PPO(setup_for(Kuhn()), optimizer=name, optimizer_kwargs=options)
