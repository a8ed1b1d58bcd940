"""A league's rankings, from which follows who descends from whom."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vecgame.display import Figure, new_figure, short

_GREY, _BLUE, _RED = "#9a9a9a", "#1f5fa8", "#b3121b"


class Lineage:
    """After each ranking the best `survivors` stay, and children of theirs replace the others.

    Its tensors have the axis of the runs, `shape`, and stay on the device until they are shown.
    """

    def __init__(
        self, size: int, survivors: int, shape: tuple[int, ...], device: torch.device
    ) -> None:
        self.size, self.survivors = size, survivors
        self._first_members = torch.arange(size, device=device).expand(*shape, -1)
        self.load(torch.zeros((*shape, 0, 2 + size), dtype=torch.int64))

    @property
    def generations(self) -> int:
        """How many have ended."""
        return self._ends[-1][0] if self._ends else 0

    @property
    def members(self) -> Tensor:
        """Who is in each place, from the best of the last ranking to the worst."""
        return self._rankings[-1] if self._rankings else self._first_members

    def add_ranking(self, order: Tensor, games: int, generation: int | None = None) -> None:
        """End a generation, in which `order[..., new place]` was each member's old place."""
        self._rankings.append(self.members.gather(-1, order))
        self._ends.append((generation or self.generations + 1, games))
        self.births: Tensor = self.births.gather(-1, order)
        self.births[..., self.survivors :].fill_(self.generations + 1)

    def parents(self, members: Sequence[int]) -> dict[int, int]:
        """The parent of each child that follows this ranking. The better survivors breed first."""
        survivors, replaced = members[: self.survivors], members[self.survivors :]
        return {child: survivors[place % self.survivors] for place, child in enumerate(replaced)}

    def as_tensor(self) -> Tensor:
        """A row for each generation: its number, the games so far, and its ranking."""
        members = torch.stack([self._first_members, *self._rankings], -2)[..., 1:, :].cpu()
        ends = torch.tensor(self._ends, dtype=torch.int64).view(-1, 2)
        return torch.cat([ends.expand(*members.shape[:-1], 2), members], -1)

    def load(self, rows: Tensor) -> None:
        """Go on from the result of `as_tensor`."""
        self._rankings: list[Tensor] = []
        self._ends: list[tuple[int, int]] = []
        # For each place, the generation that trains or has trained it; 0 if none has.
        self.births = (self._first_members >= self.survivors).long()
        for row in rows.unbind(-2):
            generation, games = row.flatten()[:2].tolist()
            order = self.members.argsort(-1).gather(-1, row[..., 2:].to(self.births.device))
            self.add_ranking(order, games, generation)

    def as_json(self) -> list[dict[str, Any]]:
        """For each generation of a lone run, its ranking and which member each one came from."""
        rows, parents = [], dict[int, int]()
        for generation, games, *members in self.as_tensor().tolist():
            sources = [parents.get(n, n) for n in range(self.size)]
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
    figure = new_figure(5, max(0.9 + 0.17 * size, 3.2))  # TensorBoard shows it at 350 pixels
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
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
