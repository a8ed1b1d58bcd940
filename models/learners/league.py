"""The league: self-play in a population."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Range, Rate, Samples, Share, VecgameError, Weight
from vecgame.engines.threads import threads
from vecgame.grading.solver import Sketch
from vecgame.models.learners.actor import Actor
from vecgame.models.learners.base import Setup, warn_if_greedy_play_fails
from vecgame.models.learners.lineage import Lineage, Ranking, draw
from vecgame.models.learners.network_learner import NetworkLearner
from vecgame.models.learners.optimiser import Schedule
from vecgame.models.learners.rollouts import Batch, unused_by_rollouts
from vecgame.models.learners.scoreboard import Scoreboard
from vecgame.models.learners.value_trainer import (
    Betas,
    Hyperparameters,
    StackedValueTrainer,
    ValueTrainer,
)
from vecgame.models.networks.outputs import can_be_stacked
from vecgame.models.policies.network import NetworkPolicy
from vecgame.policy import Lookup, Policy

_FEWEST_GENERATIONS = 12  # in a budget, however small
_SCORED_SHARE = 1 / 16  # of a generation's updates, this share at its end also scores the members
# With half the games of self-play, a member can stay sure of a wrong action in a rare state. So
# states that are far from a tie keep the sampling priority that self-play gives them at first.
_CLEAR_PRIORITY = 3


class League(NetworkLearner):
    """A (mu + lambda) evolution strategy whose mutation is a generation of `SelfPlay`'s training.

    All members play each other. The survivors are frozen, as the past players of a league are
    (Vinyals et al., 2019, Nature 575), and their children share all the games to learn from. Then
    truncation selection ranks everyone, and new children replace the worst. docs/training.md
    describes the settings.

    The trainers are places in the ranking: the survivors come first, and then the children. A
    ranking moves the members' states to their new places, so the host need not know its outcome.
    """

    charts: ClassVar[Mapping[str, str]] = {
        **NetworkLearner.charts,
        "league scores": "league/member_.*/score",
        "league grades": "league/member_.*/(nash_conv|regret)",
    }

    def __init__(
        self,
        setup: Setup,
        lr: Rate = 5e-3,
        generation: Count = 400_000,
        batch: Count = 2048,
        redraws: Samples | None = None,
        focus: Rate = 0.03,
        *,
        size: Annotated[int, Range(2, 32)] = 4,
        survivors: Count | None = None,
        epsilon: Share | None = None,
        schedule: Schedule = "linear",
        betas: Betas = (0.9, 0.99),
        weight_decay: Weight = 0,
        max_grad_norm: Rate | None = None,
        ema_span: Share = 0.125,
        advantage_weight: Weight = 1,
        value_weight: Weight = 0.1,
        win_weight: Weight = 0.02,
    ) -> None:
        if setup.game.seats == 1:
            raise VecgameError(f"a league needs opponents, and {setup.game.name} has one seat")
        if (survivors := survivors or size - 1) >= size:
            raise VecgameError(
                f"learner.survivors={survivors} must be less than learner.size={size}"
            )
        settings = Hyperparameters(
            lr=lr,
            schedule=schedule,
            betas=betas,
            weight_decay=weight_decay,
            max_grad_norm=max_grad_norm,
            ema_span=ema_span,
            advantage_weight=advantage_weight,
            value_weight=value_weight,
            win_weight=win_weight,
        )
        default_games = 9_000_000 if setup.game.table_size else 2_000_000
        if redraws is None and setup.game.table_size:
            redraws = 64 // setup.game.seats  # twice self-play's, for half its batch
        generation = min(generation, (setup.games or default_games) // _FEWEST_GENERATIONS)
        children = size - survivors
        self._batch_games = children * max(min(batch, generation // children), 1)
        self._trainers = [ValueTrainer(setup, settings, number) for number in range(size)]
        self._lineage, self._has_bred = Lineage(size, survivors), True
        self._members = torch.arange(size, device=setup.device)  # who is in each place
        self._births = (self._members >= survivors).long()  # the generation that trained each place
        networks = [trainer.ema for trainer in self._trainers]
        self._learning = self._trainers[survivors:]  # the children, or a stack of them
        if children > 1 and can_be_stacked(self._learning[0].network):
            self._learning = [StackedValueTrainer(self._learning)]
        self._scoreboard = Scoreboard(networks, setup.device)
        updates = max(generation // self._batch_games, 1)
        self._actor = Actor(
            setup, networks, self._batch_games, focus, redraws, epsilon, updates, _CLEAR_PRIORITY
        )
        # These names are those of the tensors in a checkpoint.
        members = nn.ModuleList(trainer.state for trainer in self._trainers)
        super().__init__(
            setup, default_games, members=members, scoreboard=self._scoreboard, **self._actor.state
        )
        self.keeps_lookup = bool(setup.game.table_size) and self.plays_best_network()

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        if not self._has_bred:
            self._breed()
        batch = self._actor.collect(self._batches)
        start, end = self._generation_span()
        with threads(self._actor.learner_threads):
            if end - self._batches <= max(_SCORED_SHARE * (end - start), 1):
                self._scoreboard.add(batch)  # before anyone has learned from it
            curves = self._teach_children(batch)
        self.games += self._batch_games
        if self._batches >= end:
            self._rank()
        return curves

    def _teach_children(self, batch: Batch) -> Mapping[str, Tensor]:
        """Each child takes a step on its share of the batch. Returns the first one's curves."""
        children = self._lineage.size - self._lineage.survivors
        is_stack = isinstance(self._learning[0], StackedValueTrainer)
        shares = [batch.dealt_to(children)] if is_stack else batch.split(children)
        curves = [
            trainer.step(trainer.backward(share), self.progress)
            for trainer, share in zip(self._learning, shares, strict=True)
        ]
        return _of_first_child(curves[0])

    def _generation_span(self) -> tuple[int, int]:
        """Its first batch, and the one after its last. It ends at the actor's next sync."""
        left = math.ceil((self.budget - self.games) / self._batch_games)
        return self._actor.synced_at, min(self._actor.next_sync, self._batches + left)

    @property
    def _batches(self) -> int:
        """The actor's count of updates. In formats 1 and 2, `updates` counted generations."""
        return math.ceil(self.games / self._batch_games)

    def _rank(self) -> None:
        """End the generation, and sort the members. They stay as they are until the next begins."""
        number, order = self._lineage.generations + 1, self._scoreboard.close(self._births)
        with torch.no_grad():
            for places in zip(*(_tensors_of(each) for each in self._trainers), strict=True):
                for place, new in zip(places, torch.stack(places)[order], strict=True):
                    place.copy_(new)
        self._members, self._births = self._members[order], self._births[order]
        self._lineage.rankings.append(Ranking(number, self.games, self._members))
        self._has_bred = False
        self.keep_generation(number)
        if self.games < self.budget:  # a grade can reuse the champion's lookup
            self._actor.sync(self._batches)
            self._actor.sync_if_due(self._batches)

    def _breed(self) -> None:
        """Replace the worst members by copies of the survivors, optimiser and all."""
        lineage = self._lineage
        for child, parent in lineage.parents(range(lineage.size)).items():
            self._trainers[child].state.load_state_dict(self._trainers[parent].state.state_dict())
        self._births[lineage.survivors :].fill_(lineage.generations + 1)
        self._actor.sync(self._batches)
        self._has_bred = True

    @property
    def _champion(self) -> int:
        """The place of the last ranking's winner, or of its child once that has learned more."""
        return self._lineage.survivors if self._has_bred and self.games else 0

    def best_network(self) -> nn.Module:
        return self._trainers[self._champion].ema

    def take_weights(self, network: nn.Module) -> None:
        for trainer in self._trainers:
            trainer.start_from(network)
        self._actor.sync(self._batches)

    def fresh_lookup(self) -> Lookup | None:
        return self._actor.fresh_lookup(self._batches, self._champion)

    def league_members(self) -> dict[str, Policy]:
        places = enumerate(self._members.argsort().tolist())
        return {f"member_{n}": NetworkPolicy(self._trainers[place].ema) for n, place in places}

    def diagnostics(self) -> Mapping[str, Tensor | float]:
        curves: dict[str, Tensor | float] = {**_of_first_child(self._learning[0].diagnostics())}
        scores, win_rates = self._scoreboard.latest
        if self._lineage.rankings and win_rates.any():
            for place, member in enumerate(self._members.tolist()):
                own = {"rank": place + 1, "score": scores[place], "win_rate": win_rates[place]}
                curves |= {f"league/member_{member}/{name}": x for name, x in own.items()}
            curves["league/best_win_rate"] = win_rates.max()
            curves["league/worst_win_rate"] = win_rates.min()
        return curves

    def sketches(self) -> dict[str, Sketch]:
        generations = self._lineage.as_json()
        return {"league/lineage": partial(draw, generations)} if generations else {}

    def closing_report(self) -> dict[str, Any]:
        champion = int(self._members[self._champion])
        return {"champion": f"member_{champion}", "lineage": self._lineage.as_json()}

    def unused_settings(self) -> dict[str, str]:
        return unused_by_rollouts(self.setup.game)

    def memory_needed(self) -> float:
        generations = math.ceil(self.budget / self._batch_games).bit_length()
        return self.memory_for(self._batch_games, generations)

    def state_dict(self) -> dict[str, Tensor]:
        rows = [[number, games, *order.tolist()] for number, games, order in self._lineage.rankings]
        rankings = torch.tensor(rows, dtype=torch.int64).view(-1, 2 + self._lineage.size)
        return {
            **super().state_dict(),
            "rankings": rankings,
            "has_bred": torch.tensor(self._has_bred),
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        modules = dict(state if "rankings" in state else self._from_format_2(state))
        rows, self._has_bred = modules.pop("rankings"), bool(modules.pop("has_bred"))
        lineage, device = self._lineage, self.setup.device
        lineage.rankings = [Ranking(int(row[0]), int(row[1]), row[2:].clone()) for row in rows]
        members = lineage.rankings[-1].members if lineage.rankings else torch.arange(lineage.size)
        self._members = members.to(device)
        self._births = torch.tensor(lineage.births())[members].to(device)
        super().load_state_dict(modules)
        self._actor.after_loading()

    def _from_format_2(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Formats 1 and 2 saved only the members, sorted, between two generations."""
        filled = {**self.state_dict(), **state}
        if self.updates:
            row = [self.updates, self.games, *range(self._lineage.size)]
            filled |= {"rankings": torch.tensor([row]), "has_bred": torch.tensor(False)}
        return filled


def _tensors_of(trainer: ValueTrainer) -> list[Tensor]:
    return [*trainer.state.state_dict().values()]


def _of_first_child(curves: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """From the curves of one child, or of a stack."""
    return {name: values.flatten()[0] for name, values in curves.items()}
