"""Breeds hold'em rule players in three stages, each against the generations before it."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import torch
from torch import Generator, Tensor

from vecgame.arena import Arena, seated
from vecgame.checks import Range, Share
from vecgame.display import Z95, aligned
from vecgame.models.evolution.breeding import OPTIMIZERS, breed, diversity, genetic
from vecgame.models.evolution.genome import (
    GENES,
    LARGEST_POOL,
    Genome,
    Population,
    RulePlayer,
    always_call,
    require_holdem,
    tight_aggressive,
)
from vecgame.models.evolution.poker_rules import RULES
from vecgame.models.policies.baselines import Random
from vecgame.models.rl.learner import Learner, Setup
from vecgame.policy import Policy

_GENERATIONS = "random_genomes", "I", "II"  # the newest opponents of each stage
_STAGES = len(_GENERATIONS)
_FINALISTS, _FINAL_LENGTH = 6, 5  # the six fittest play a final of five times the hands
_REPORT_SHARE = 500  # each cell of the cross table plays the budget divided by this

_Row: TypeAlias = dict[str, dict[str, float]]
"""The games, mean and stderr against each opponent."""


class Evolution(Learner):
    """A genetic algorithm with truncation selection, against a hall of fame of past generations.

    Each update scores the population on the same new hands, and breeds from its fittest quarter.
    The three stages share the budget equally. The first two use crossover and mutation, and the
    population that each ends with joins the opponents. The third uses `optimizer`; see `breeding`.

    A player bred against one generation learns to exploit it and forgets how to beat the others,
    so the share `earlier` of the tables seats an older one. That is the hall of fame of Rosin and
    Belew, "New Methods for Competitive Coevolution" (1997). The best of many noisy scores is mostly
    luck, so the fittest few play a longer final on fresh hands, whose winner is the champion.
    """

    charts: ClassVar[Mapping[str, str]] = {"fitness": "fitness/.*"}

    def __init__(
        self,
        setup: Setup,
        optimizer: Literal["mutation", "crossover", "ecga", "boa"] = "mutation",
        population: Annotated[int, Range(8, LARGEST_POOL)] = 300,
        hands: Annotated[int, Range(1, 100_000)] = 5000,
        earlier: Share = 0.5,
    ) -> None:
        super().__init__(setup, default_games=300_000_000)
        require_holdem(setup.game, "learner=evolution")
        self._optimizer, self._earlier = OPTIMIZERS[optimizer], earlier
        least = _STAGES * (population + _FINALISTS * _FINAL_LENGTH)  # one hand each, once a stage
        self._hands = min(hands, -(-self.budget // least))
        self.budget = max(self.budget, least * self._hands)
        first, self._genomes = torch.rand(2, population, GENES, generator=setup.generator(0)) < 0.5
        self._opponents = first[None]  # [generation, member, rule]
        self._champion = self._genomes[0]

    def update(self) -> Mapping[str, Tensor | float]:
        stage, genomes = len(self._opponents), self._genomes
        if stage < _STAGES and self.games * _STAGES >= self.budget * stage:
            stage, self._opponents = stage + 1, torch.cat([self._opponents, genomes[None]])
        generator = self.setup.generator(1 + self.updates)
        fitness = self._fitness(genomes, self._hands, generator)
        finalists = genomes[fitness.argsort(descending=True, stable=True)[:_FINALISTS]]
        fresh = self._fitness(finalists, self._hands * _FINAL_LENGTH, generator)
        self._champion = finalists[fresh.argmax()]
        optimizer = self._optimizer if stage == _STAGES else genetic
        self._genomes = breed(optimizer, genomes, fitness, generator)
        return {
            "fitness/best": fitness.max(),
            "fitness/mean": fitness.mean(),
            "fitness/fresh": fresh[0],
            "population/diversity": diversity(genomes),
            "population/stage": stage,
        }

    def _fitness(self, genomes: Tensor, hands: int, generator: Generator) -> Tensor:
        """Big blinds a hand for each genome, with the same new cards, seats and opponents."""
        engine, game, device = self.setup.engine, self.setup.game, self.setup.device
        stage, members, _ = self._opponents.shape
        seed = int(torch.randint(2**62, (), generator=generator))
        older = torch.randint(max(stage - 1, 1), (hands, 1), generator=generator)
        pool = older.where(torch.rand(hands, 1, generator=generator) < self._earlier, stage - 1)
        lineups = pool * members + torch.randint(members, (hands, game.seats), generator=generator)
        payoffs = engine.try_candidates(
            engine.first_games(seed, engine.numbers(0, hands)),
            Population(torch.cat([*self._opponents, genomes]), device),
            lineups.to(device),
            seats=torch.arange(hands, device=device) % game.seats,
            candidates=torch.arange(len(genomes), device=device) + stage * members,
        )
        self.games += payoffs.numel()
        return payoffs.sum(0).cpu().double() / (hands * game.scale)

    def policy(self) -> Genome:
        return Genome(self.setup.game, "".join(str(int(bit)) for bit in self._champion))

    def generations(self) -> dict[str, Policy]:
        pools = (RulePlayer(self.setup.game, RULES, genomes) for genomes in self._opponents)
        return dict(zip(_GENERATIONS, pools, strict=False))

    def state_dict(self) -> dict[str, Tensor]:
        return {"opponents": self._opponents, "genomes": self._genomes, "champion": self._champion}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._opponents, self._genomes = state["opponents"], state["genomes"]
        self._champion = state["champion"]

    def closing_report(self) -> dict[str, Any]:
        """Everyone against every generation, and the champion against three fixed players."""
        game, champion, generations = self.setup.game, self.policy(), self.generations()
        players = generations | {"champion": champion}
        table = {name: self._row(player, generations) for name, player in players.items()}
        fixed = {"random": Random(), "call": always_call(game), "tight": tight_aggressive(game)}
        baselines = self._row(champion, fixed)
        summary = [
            "Big blinds a hand for the row against the column, on fresh hands, with 95% intervals",
            _format(table),
            _format({"champion": baselines}),
            f"\nThe champion is genome:{champion.bits}\n{champion}",
        ]
        return {
            "cross_table": table,
            "baselines": baselines,
            "genome": champion.bits,
            "rules": str(champion).splitlines(),
            "summary": "\n".join(summary),
        }

    def _row(self, policy: Policy, opponents: Mapping[str, Policy]) -> _Row:
        """Matches on the hands of the run's own seed, which training never deals."""
        engine, hands, row = self.setup.engine, max(self.budget // _REPORT_SHARE, 600), {}
        for name, opponent in opponents.items():
            arena = Arena(engine, *seated(engine, policy, opponent), self.setup.tables)
            score = arena.play(hands, self.setup.seed)
            row[name] = {"games": score.games, "mean": score.mean, "stderr": score.stderr}
        return row


def _format(table: dict[str, _Row]) -> str:
    rows = [["", *table["champion"]]]
    for name, row in table.items():
        rows.append([name, *(f"{s['mean']:+.3f} +- {Z95 * s['stderr']:.3f}" for s in row.values())])
    return aligned(rows)
