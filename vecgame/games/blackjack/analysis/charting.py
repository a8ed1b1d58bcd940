"""Makes charts: basic strategy, the chart nearest to any policy, and the cost of each cell."""

import torch
from torch import Tensor

from vecgame.games.blackjack.analysis.tree import Tree
from vecgame.games.blackjack.charts import layout
from vecgame.games.blackjack.charts.chart import Chart
from vecgame.games.blackjack.charts.layout import LETTERS, PAIRS, ROWS, UNLISTED
from vecgame.games.blackjack.kernel import DOUBLE, HIT, SPLIT, STAND, SURRENDER

_FALLBACKS = {DOUBLE: (STAND, HIT), SURRENDER: (STAND, HIT, SPLIT)}
_ROUNDING = 1e-15


def basic(tree: Tree, values: Tensor) -> Chart:
    """The chart whose cells have the best mean `values` over the two-card hands of their rows.

    This is how published charts are made. The hands of a row have the same legal actions.
    """
    dealt = tree.dealt.flatten()
    worth = values[dealt].nan_to_num() * tree.dealt_chance.flatten(0, 1)[..., None]
    worth = _by_row(_rows(tree)[dealt], worth.masked_fill(~tree.legal[dealt], -torch.inf))
    # No two cards make hard 21, nor hard 20 without being a pair. Their ties go to standing.
    return _chart(worth.argmax(2), worth)


def with_undealt_rows(tree: Tree, values: Tensor, chart: Chart, usual: Chart) -> Chart:
    """Fill in the cells of `basic` for which a depleted shoe has no two cards.

    Such a cell hits or stands, whichever is better for the longer hands that reach it under the
    best play. If none does, it is that of the `usual` chart.
    """
    rows, best = _rows(tree), tree.best_play(values)
    is_undealt = _by_row(rows[tree.dealt.flatten()], tree.dealt_chance.flatten(0, 1)) == 0
    hits, stands = torch.eye(best.shape[2], dtype=best.dtype)[[HIT, STAND]]
    cells = [list(row) for row in chart.cells]
    for row in is_undealt.any(1).nonzero()[:, 0].tolist():
        has_choice = ((rows == row)[:, None] & tree.legal[..., HIT])[..., None]
        if_hit, if_stood = (tree.columns(each.where(has_choice, best)) for each in (hits, stands))
        for column in is_undealt[row].nonzero()[:, 0].tolist():
            gain, code = float(if_hit[column] - if_stood[column]), usual.cells[row][column]
            is_reached = abs(gain) > _ROUNDING and ROWS[row] not in (*UNLISTED, *PAIRS)
            cells[row][column] = ("H" if gain > 0 else "S") if is_reached else code
    return Chart(tuple(map(tuple, cells)))


def nearest(tree: Tree, play: Tensor) -> Chart:
    """The chart of what `play` most often does first, and does where that is not allowed."""
    rows, legal = _rows(tree), tree.legal
    opens = torch.zeros_like(rows).index_fill(0, tree.dealt.flatten(), 1) * (legal.sum(2)[:, 0] > 1)
    first = _by_row(rows, play * (opens + 1e-6)[:, None, None]).argmax(2)
    barred = ~legal.gather(2, first[rows, :, None])
    chosen, offered = _by_row(rows, play * barred), _by_row(rows, (legal & barred).double())
    unseen = 0.5 * (torch.arange(5) == HIT)  # a fallback that no round needs
    return _chart(first, (chosen / offered).where(offered > 0, unseen))


def costs(tree: Tree, play: Tensor, reference: Tensor) -> Tensor:
    """The value `[row, column]` that `reference` loses by taking only that cell from `play`."""
    rows = _cell_rows(tree, nearest(tree, play), nearest(tree, reference))
    lost, whole = play.new_zeros((len(ROWS), play.shape[1])), tree.columns(reference)
    for row in set(rows[(play != reference).any(2)].tolist()):
        lost[row] = whole - tree.columns(play.where((rows == row)[..., None], reference))
    return lost


def _rows(tree: Tree) -> Tensor:
    """The row that each situation looks up first."""
    return layout.own_row(tree.view.observation).view(len(tree.hands), -1)[:, 0]


def _cell_rows(tree: Tree, *charts: Chart) -> Tensor:
    """The row `[situation, column]` that decides: its total's for a pair denied its split."""
    own = layout.own_row(tree.view.observation).view(len(tree.hands), -1)
    by_total = layout.total_row(tree.view.observation).view_as(own)
    splits = torch.stack([chart.choices[..., 1] == SPLIT for chart in charts]).all(0)
    denied = splits.gather(0, own) & ~tree.legal[..., SPLIT]
    listed = torch.tensor([row not in UNLISTED for row in ROWS])
    return by_total.where(denied & listed[by_total], own)


def _by_row(rows: Tensor, scores: Tensor) -> Tensor:
    return scores.new_zeros((len(ROWS), *scores.shape[1:])).index_add_(0, rows, scores)


def _chart(first: Tensor, scores: Tensor) -> Chart:
    """The chart of the actions `first`, each falling back on the one of the highest score."""

    def code(action: int, score: list[float]) -> str:
        if action not in _FALLBACKS:
            return LETTERS[action]
        return LETTERS[action] + LETTERS[max(_FALLBACKS[action], key=score.__getitem__)].lower()

    rows = zip(ROWS, first.tolist(), scores.tolist(), strict=True)
    return Chart(
        tuple(
            ("H",) * len(actions) if row in UNLISTED else tuple(map(code, actions, score))
            for row, actions, score in rows
        )
    )
