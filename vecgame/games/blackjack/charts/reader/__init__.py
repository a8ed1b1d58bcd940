"""Reads charts and index plays from tables, as people type them and spreadsheets save them.

`formats` has libraries turn a file into rows of cells, and `sheets` keeps track of the cells that
are used. `labels` and `plays` are the vocabulary. `tables` serves all tables with a line for
each play, and `notes` judges what is left unread. `index_files` and `chart_files` build on those.
"""

from vecgame.games.blackjack.charts.reader.chart_files import is_chart_folder, read_chart
from vecgame.games.blackjack.charts.reader.index_files import read_index_plays

__all__ = ["is_chart_folder", "read_chart", "read_index_plays"]
