"""A league's rankings, from which follows who descends from whom."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vecgame.display import Figure, new_figure, short

_GREY, _BLUE, _RED = "#9a9a9a", "#1f5fa8", "#b3121b"


class Ranking(NamedTuple):
    """How a generation ended."""

    generation: int  # counted from 1
    games: int  # in the run so far
    members: list[int]  # from the best to the worst


@dataclass
class Lineage:
    """After each ranking the best `survivors` stay, and children of theirs replace the others."""

    size: int
    survivors: int
    rankings: list[Ranking] = field(default_factory=list)

    @property
    def latest(self) -> Ranking:
        """Before the first ranking, the members stand in their own order."""
        return self.rankings[-1] if self.rankings else Ranking(0, 0, [*range(self.size)])

    def parents(self, ranking: Ranking) -> dict[int, int]:
        """The parent of each child that follows this ranking. The better survivors breed first."""
        survivors, replaced = ranking.members[: self.survivors], ranking.members[self.survivors :]
        return {child: survivors[place % self.survivors] for place, child in enumerate(replaced)}

    def births(self) -> list[int]:
        """For each member, the generation in which it was trained; 0 if it never was."""
        births = [0] * self.size
        for ranking in [Ranking(0, 0, [*range(self.size)]), *self.rankings]:
            for child in self.parents(ranking):
                births[child] = ranking.generation + 1
        return births

    def as_json(self) -> list[dict[str, Any]]:
        """For each generation, its ranking and which member each one came from."""
        rows, parents = [], dict[int, int]()
        for ranking in self.rankings:
            sources = [parents.get(member, member) for member in range(self.size)]
            position = {"generation": ranking.generation, "games": ranking.games}
            rows.append(position | {"parents": sources, "ranking": ranking.members})
            parents = self.parents(ranking)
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
