"""Reads charts and index plays from tables, as people type them and spreadsheets save them.

`formats` has libraries turn a file into rows of cells, and `sheets` keeps track of the cells that
are used. `labels` and `plays` are the vocabulary. `records` reads a table with a line for each
play, which is all that `index_files` needs. `chart_files` lists the further stages of a chart.
"""

from vecgame.games.blackjack.charts.reader.chart_files import is_chart_folder, read_chart
from vecgame.games.blackjack.charts.reader.index_files import read_index_plays

__all__ = ["is_chart_folder", "read_chart", "read_index_plays"]
