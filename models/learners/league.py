"""The league: self-play in a population."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, cast

import torch
from torch import Tensor, nn

from vecgame.checks import Count, Range, VecgameError
from vecgame.engines.threads import threads
from vecgame.grading.solver import Sketch
from vecgame.models.learners.selfplay import RolloutLearner, default_games
from vecgame.models.networks.ensemble import Ensemble, flat_rows
from vecgame.models.policies.network import NetworkPolicy
from vecgame.models.rl.actor import Actor
from vecgame.models.rl.learner import Setup, warn_if_greedy_play_fails
from vecgame.models.rl.lineage import Lineage, draw
from vecgame.models.rl.rollouts import Batch
from vecgame.models.rl.scoreboard import Scoreboard
from vecgame.models.rl.settings import as_columns
from vecgame.models.rl.value_trainer import SelfPlaySettings, ValueTrainer
from vecgame.policy import Lookup, Policy

_FEWEST_GENERATIONS = 12  # in a budget, however small
_FEWEST_FOLDS = 4
# As many survivors play as there are children, or this many. Lower places are generations behind,
# and a child would learn to beat their mistakes.
_FEWEST_OPPONENTS = 3
_SCORED_SHARE = 1 / 16  # of a generation's updates, this share at its end also scores the members
# These tensors have a row for each member or child of each run, where all others have one a run.
_OF_MEMBERS = "members.", "snapshot.", "optimizer."


@dataclass(frozen=True, kw_only=True)
class LeagueSettings(SelfPlaySettings):
    """docs/training.md describes each."""

    batch: Count = 2048
    generation: Count = 600_000
    size: Annotated[int, Range(2, 32)] = 4
    survivors: Count | None = None


class League(RolloutLearner):
    """A (mu + lambda) evolution strategy whose mutation is a generation of `SelfPlay`'s training.

    The survivors are frozen, like the past players of a league (Vinyals et al., 2019, Nature 575).
    Their children play each other and the best survivors, and learn from those games. Then
    truncation selection ranks everyone, and new children replace the worst.

    The members are one ensemble, in the order of the ranking: a run's survivors, and then its
    children. A ranking moves their rows on the device, so the host need not know its outcome.
    """

    Settings = LeagueSettings
    settings: LeagueSettings
    charts: ClassVar[Mapping[str, str]] = {
        **RolloutLearner.charts,
        "league scores": "league/member_.*/score",
        "league grades": "league/member_.*/(nash_conv|regret)",
    }

    def __init__(self, setup: Setup, **given: Any) -> None:
        each_run = self.read_settings(setup, given)
        game, settings, size = setup.game, self.settings, self.settings.size
        if game.seats == 1:
            raise VecgameError(f"a league needs opponents, and {game.name} has one seat")
        if (survivors := settings.survivors or size // 2) >= size:
            raise VecgameError(
                f"learner.survivors={survivors} must be less than learner.size={size}"
            )
        children = size - survivors
        budget = setup.games or default_games(setup)
        generation = min(settings.generation, budget // _FEWEST_GENERATIONS)
        self._batch = max(min(settings.batch, generation), 1)
        self._lineage = Lineage(size, survivors, setup.shape, setup.device)
        self._has_bred = True  # false between a ranking and the next update

        def trainer(numbers: range, settings: LeagueSettings) -> ValueTrainer:
            return self.trainer_of(setup, setup.networks(numbers), settings)

        of_each_child = [own for own in each_run for _ in range(children)]
        columns = as_columns(of_each_child, setup.device) if setup.shape else settings
        self._children = trainer(range(survivors, size), columns)
        # Only the children take steps. This trainer stores the weights and moments of all members.
        self._members = trainer(range(size), LeagueSettings())
        ema = cast(Ensemble, self._members.ema)
        self._places = [ema.select(slice(n, None, size) if setup.shape else n) for n in range(size)]
        self._scoreboard = Scoreboard(ema, setup.shape, setup.device)

        updates = max(generation // self._batch, 1)
        benched = range(max(children, _FEWEST_OPPONENTS), survivors)
        self._actor = Actor(setup, ema, self._batch, each_run, updates, benched)
        parts = dict(self._children.optimiser.named_children()) | self._actor.state
        super().__init__(
            setup,
            default_games(setup),
            members=self._members.state,
            scoreboard=self._scoreboard,
            **parts,
        )
        pairs = zip(_rows_of(self._members), _rows_of(self._children), strict=True)
        # For each tensor of a network in training: all members' rows, and the children's own copy.
        self._rows = [[rows.unflatten(0, (setup.runs, -1)) for rows in pair] for pair in pairs]

    def update(self) -> Mapping[str, Tensor]:
        if self.updates == 0:
            warn_if_greedy_play_fails(self)
        if not self._has_bred:
            self._breed()
        batch, lineage = self._actor.collect(self._batches), self._lineage
        start, end = self._generation_span()
        with threads(self._actor.learner_threads):
            if end - self._batches <= max(_SCORED_SHARE * (end - start), 1):
                self._scoreboard.add(batch)  # before anyone has learned from it
            curves = self._children.learn(self._for_each_child(batch), self.progress, self._batches)
        for members, children in self._rows:
            members[:, lineage.survivors :] = children
        self.games += self._batch
        if self._batches >= end:
            self._rank()
        return self._of_first_child(curves)

    def _for_each_child(self, batch: Batch) -> Batch:
        """With an axis for all runs' children. Each leaves out a fold, so that siblings differ."""
        if (children := self._lineage.size - self._lineage.survivors) > 1:
            numbers = self.setup.engine.numbers
            folds = numbers(0, self._batch) * max(children, _FEWEST_FOLDS) // self._batch
            is_kept = folds != numbers(0, children)[:, None]
            each = (x.unsqueeze(-3).expand(*self.setup.shape, children, -1, -1) for x in batch)
            batch = Batch(*each)
            batch = batch._replace(legal=batch.legal & is_kept[..., None])
        return batch.dealt_to((self.setup.runs * children,))

    def _of_first_child(self, curves: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: x.reshape(*self.setup.shape, -1)[..., 0] for name, x in curves.items()}

    def _generation_span(self) -> tuple[int, int]:
        """Its first batch, and the one after its last. It ends at the actor's next sync."""
        left = math.ceil((self.budget - self.games) / self._batch)
        return self._actor.synced_at, min(self._actor.next_sync, self._batches + left)

    @property
    def _batches(self) -> int:
        """The actor's count of updates. In formats 1 and 2, `updates` counted generations."""
        return math.ceil(self.games / self._batch)

    def _rank(self) -> None:
        """End the generation, and sort the members. They stay as they are until the next begins."""
        order = self._scoreboard.close(self._lineage.births)
        rows = flat_rows(order, self._lineage.size)
        for members in _rows_of(self._members):
            members.copy_(members.index_select(0, rows))
        self._lineage.add_ranking(order, self.games)
        self._has_bred = False
        self.keep_generation(self._lineage.generations)
        self._actor.sync(self._batches)
        self._actor.sync_if_due(self._batches)  # early, so that a grade can reuse its lookup

    def _breed(self) -> None:
        """Replace the worst members by copies of the survivors, with their state of Adam."""
        lineage = self._lineage
        for members, _ in self._rows:
            for child, parent in lineage.parents(range(lineage.size)).items():
                members[:, child] = members[:, parent]
        self._fetch_children()
        self._actor.sync(self._batches)
        self._has_bred = True

    def _fetch_children(self) -> None:
        for members, children in self._rows:
            children.copy_(members[:, self._lineage.survivors :])

    @property
    def _champion(self) -> int:
        """The place of the last ranking's winner, or of its child once that has learned more."""
        return self._lineage.survivors if self._has_bred and self.games else 0

    def best_network(self) -> nn.Module:
        return self._places[self._champion]

    def take_weights(self, network: nn.Module) -> None:
        self._members.start_from(network)
        self._fetch_children()
        self._actor.sync(self._batches)

    def has_fresh_lookup(self) -> bool:
        return self.keeps_lookup and self._actor.is_fresh(self._batches)

    def fresh_lookup(self, run: int = 0) -> Lookup | None:
        champion = run * self._lineage.size + self._champion
        return self._actor.lookup(champion) if self.has_fresh_lookup() else None

    def league_members(self) -> dict[str, Policy]:
        places = enumerate(self._lineage.members.argsort().tolist())
        return {f"member_{n}": NetworkPolicy(self._places[place]) for n, place in places}

    def diagnostics(self) -> Mapping[str, Tensor | float]:
        curves = self._of_first_child(self._children.diagnostics())
        if not self._scoreboard.latest.any():  # nobody has been ranked yet
            return curves
        places = self._lineage.members.argsort(-1)
        scores, win_rates = (row.gather(-1, places) for row in self._scoreboard.latest.unbind(-2))
        for name, figures in {"rank": places + 1, "score": scores, "win_rate": win_rates}.items():
            curves |= {f"league/member_{n}/{name}": x for n, x in enumerate(figures.unbind(-1))}
        best, worst = win_rates.amax(-1), win_rates.amin(-1)
        return curves | {"league/best_win_rate": best, "league/worst_win_rate": worst}

    def sketches(self) -> dict[str, Sketch]:
        generations = self._lineage.as_json()
        return {"league/lineage": partial(draw, generations)} if generations else {}

    def closing_report(self) -> dict[str, Any]:
        champion = int(self._lineage.members[self._champion])
        return {"champion": f"member_{champion}", "lineage": self._lineage.as_json()}

    def memory_needed(self) -> float:
        generations = math.ceil(self.budget / self._batch).bit_length()
        rows = self._batch * (self._lineage.size - self._lineage.survivors)
        return self.memory_for(rows, generations) + self._actor.memory_needed()

    def state_dict(self) -> dict[str, Tensor]:
        shape, state = self.setup.shape, super().state_dict()
        state |= {
            k: t.unflatten(0, (*shape, -1)) for k, t in state.items() if k.startswith(_OF_MEMBERS)
        }
        has_bred = torch.full(shape, self._has_bred)
        return state | {"rankings": self._lineage.as_tensor(), "has_bred": has_bred}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        axes = len(self.setup.shape)
        modules = {
            k: t.flatten(0, axes) if k.startswith(_OF_MEMBERS) else t for k, t in state.items()
        }
        self._lineage.load(modules.pop("rankings"))
        self._has_bred = bool(modules.pop("has_bred").all())
        super().load_state_dict(modules)
        self._fetch_children()


def _rows_of(trainer: ValueTrainer) -> list[Tensor]:
    """The tensors in which a trainer's members differ, with the weights as flat ones."""
    optimiser, networks = trainer.optimiser, (trainer.network, trainer.ema)
    saved = (t for each in networks for t in each.state_dict(keep_vars=True).values())
    untrained = [tensor.detach() for tensor in saved if not tensor.requires_grad]
    return [optimiser.weights, trainer.ema_weights, optimiser.moments, optimiser.steps, *untrained]
