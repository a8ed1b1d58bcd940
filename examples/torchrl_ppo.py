"""Train TorchRL's PPO on six-deck blackjack, and have the exact solver grade it.

python examples/torchrl_ppo.py [updates]
"""

import sys

import torch
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import vecgame
from vecgame.adapters import TorchRLEnv

GAME = vecgame.Blackjack()


class Network(nn.Module):
    """One hidden layer over the one-hot observation."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(sum(GAME.observation_sizes), 128), nn.ReLU(), nn.Linear(128, outputs)
        )

    def forward(self, observation: Tensor) -> Tensor:
        fields = zip(observation.long().unbind(-1), GAME.observation_sizes, strict=True)
        out: Tensor = self.layers(
            torch.cat([nn.functional.one_hot(*f) for f in fields], -1).float()
        )
        return out


class Greedy(vecgame.Policy):
    """The actor's most likely legal action, in the form that the solver grades."""

    def __init__(self, logits: Network) -> None:
        self.logits = logits

    def __call__(self, view: vecgame.View) -> Tensor:
        best = self.logits(view.observation).masked_fill(~view.legal, -torch.inf).argmax(1)
        return nn.functional.one_hot(best, len(GAME.actions))


def main(updates: int = 200) -> None:
    torch.manual_seed(0)
    env, logits = TorchRLEnv(GAME, tables=2048, device="cpu"), Network(len(GAME.actions))
    actor = ProbabilisticActor(
        TensorDictModule(logits, ["observation"], ["logits"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        default_interaction_type="random",
        return_log_prob=True,
    )
    critic = TensorDictModule(Network(1), ["observation"], ["state_value"])
    advantage, ppo = GAE(gamma=1.0, lmbda=0.9, value_network=critic), ClipPPOLoss(actor, critic)
    optimiser = torch.optim.Adam(ppo.parameters(), 3e-3)

    print(f"regret before: {vecgame.grade(GAME, Greedy(logits))['regret']:.4f}")
    for _ in range(updates):
        with torch.no_grad():
            steps = advantage(env.rollout(4, actor, break_when_any_done=False)).flatten()
        for batch in steps.chunk(4):
            losses = ppo(batch)
            optimiser.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimiser.step()
    print(f"regret after: {vecgame.grade(GAME, Greedy(logits))['regret']:.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
