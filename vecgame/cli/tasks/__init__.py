"""The tasks of evaluate.py, each with the keys that it reads and the files that it writes."""

from vecgame.cli.tasks import blackjack, counting, measures
from vecgame.cli.tasks.crossplay import CROSSPLAY
from vecgame.cli.tasks.exploit import EXPLOIT
from vecgame.cli.tasks.export import EXPORT
from vecgame.cli.tasks.hand import HAND
from vecgame.cli.tasks.histories import HISTORIES
from vecgame.cli.tasks.play import PLAY
from vecgame.cli.tasks.sweep import SWEEP

TASKS = {
    "match": measures.MATCH,
    "exact": measures.EXACT,
    "exploit": EXPLOIT,
    "strategy": measures.STRATEGY,
    "hand": HAND,
    "export": EXPORT,
    "removal": blackjack.REMOVAL,
    "count": counting.COUNT,
    "indices": counting.INDICES,
    "crossplay": CROSSPLAY,
    "histories": HISTORIES,
    "sweep": SWEEP,
    "play": PLAY,
}
