"""A league's rankings, from which follows who descends from whom."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from vecgame.display import Figure, new_figure, short

_GREY, _BLUE, _RED = "#9a9a9a", "#1f5fa8", "#b3121b"


class Ranking(NamedTuple):
    """How a generation ended."""

    generation: int  # counted from 1
    games: int  # in the run so far
    members: Tensor  # from the best to the worst; it stays on the device until it is shown


@dataclass
class Lineage:
    """After each ranking the best `survivors` stay, and children of theirs replace the others."""

    size: int
    survivors: int
    rankings: list[Ranking] = field(default_factory=list)

    @property
    def generations(self) -> int:
        """How many have ended."""
        return self.rankings[-1].generation if self.rankings else 0

    def parents(self, members: Sequence[int]) -> dict[int, int]:
        """The parent of each child that follows this ranking. The better survivors breed first."""
        survivors, replaced = members[: self.survivors], members[self.survivors :]
        return {child: survivors[place % self.survivors] for place, child in enumerate(replaced)}

    def births(self) -> list[int]:
        """For each member, the generation in which it was trained; 0 if it never was."""
        births = [0] * self.size
        ranked = [(each.generation, each.members.tolist()) for each in self.rankings]
        for generation, members in [(0, range(self.size)), *ranked]:
            for child in self.parents(members):
                births[child] = generation + 1
        return births

    def as_json(self) -> list[dict[str, Any]]:
        """For each generation, its ranking and which member each one came from."""
        rows, parents = [], dict[int, int]()
        for generation, games, ranked in self.rankings:
            sources, members = [parents.get(n, n) for n in range(self.size)], ranked.tolist()
            position = {"generation": generation, "games": games}
            rows.append(position | {"parents": sources, "ranking": members})
            parents = self.parents(members)
        return rows


def draw(generations: list[dict[str, Any]]) -> Figure:
    """The family tree, from `Lineage.as_json`: a row for each member, and a column a generation."""
    from matplotlib.collections import LineCollection

    size, numbers = len(generations[0]["parents"]), [each["generation"] for each in generations]
    member, ancestry = generations[-1]["ranking"][0], []
    for each in reversed(generations):
        ancestry.append((each["generation"], member))
        member = each["parents"][member]
    links = [
        [(each["generation"] - 1, parent), (each["generation"], member)]
        for each in generations[1:]
        for member, parent in enumerate(each["parents"])
    ]
    figure = new_figure(min(max(2.5 + 0.35 * len(numbers), 7), 16), 1.9 + 0.35 * size)
    axes = figure.subplots()
    axes.add_collection(LineCollection(links, color=_GREY, lw=1, label="survives, or is a parent"))
    axes.plot(*zip(*ancestry, strict=True), color=_RED, lw=2.5, label="the champion's ancestry")
    for member in range(size):
        axes.plot(numbers, [member] * len(numbers), ".", color=_GREY)
    winners = [each["ranking"][0] for each in generations]
    axes.plot(numbers, winners, "o", color=_BLUE, label="won the generation's ranking")
    axes.set_yticks(range(size), [f"member_{member}" for member in range(size)])
    axes.locator_params("x", integer=True, min_n_ticks=1)
    title = f"Who descends from whom, after {short(generations[-1]['games'])} games"
    axes.set(title=title, xlabel="generation", ylim=(size - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
