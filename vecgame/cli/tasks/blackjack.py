"""The exact tasks that only blackjack has, and the keys that take cards out of its shoe."""

import warnings

from vecgame.checks import VecgameError
from vecgame.cli.spreadsheets import write_csv
from vecgame.cli.tasks.counting import counter_of
from vecgame.cli.tasks.evaluation import BLACKJACK, SHOE_KEYS, Evaluation, Report, Task
from vecgame.core import title_of
from vecgame.display import aligned
from vecgame.games.blackjack import Counter, removal_effects
from vecgame.games.blackjack.counting.removal import INSURANCE_EFFECTS, correlation
from vecgame.games.blackjack.counting.systems import SYSTEMS
from vecgame.games.blackjack.rules import BlackjackRules
from vecgame.games.cards import NAMES, card_value


def deplete(job: Evaluation) -> None:
    """Give the job's game the shoe that `shoe=` or `removed=` describes."""
    config, game = job.config, job.game
    if not isinstance(game, BlackjackRules):
        raise VecgameError(f"shoe= and removed= are for game=blackjack, not {game.name}")
    if config.shoe is not None and config.removed is not None:
        raise VecgameError("give the cards that are left, shoe=, or those removed=, but not both")
    if not game.decks:
        raise VecgameError("the infinite deck has no cards to remove; set game.decks above 0")
    shoe = config.shoe
    if shoe is None:
        given = config.removed if isinstance(config.removed, list) else [config.removed]
        removed = [*map(card_value, given)]
        shoe = [most - removed.count(card) for card, most in enumerate(game.shoe_counts, 1)]
        for name, left, most in zip(NAMES, shoe, game.shoe_counts, strict=True):
            if left < 0:
                raise VecgameError(f"removed= has {most - left} cards of {name}; there are {most}")
    if game.cut_card and config.task == "match":
        warnings.warn("each round is dealt from this shoe, so the cut card is unused", stacklevel=2)
    job.change_game(shoe=shoe, cut_card=0)
    if not job.names and config.task in ("exact", "strategy"):
        job.names = ["optimal"]  # since `basic` stays the chart for whole decks


def removal(job: Evaluation) -> Report:
    """The effect of removing each card, and how well each system follows those effects."""
    counter = counter_of(job)
    if counter != Counter(counter.system):
        raise VecgameError("task=removal has no use for any key of counter but counter.system")
    effects = removal_effects(job.game)
    systems = SYSTEMS | ({} if counter.tags in SYSTEMS.values() else {"yours": counter.tags})
    correlations = {
        name: {
            "betting": correlation(tags, effects),
            "insurance": correlation(tags, INSURANCE_EFFECTS),
        }
        for name, tags in systems.items()
    }
    head = ["system", *NAMES, "betting", "insurance"]
    in_points = ["effect, points", *(100 * effect for effect in effects), "", ""]
    rows = [[name, *systems[name], *correlations[name].values()] for name in systems]
    write_csv(job.folder / "removal.csv", [head, in_points, *rows])
    table = [head, [str(in_points[0]), *(f"{effect:+.4f}" for effect in in_points[1:-2]), "", ""]]
    for name, tags in systems.items():
        found = correlations[name].values()
        table.append([name, *(f"{tag:g}" for tag in tags), *(f"{each:.3f}" for each in found)])
    heading = f"one card less in {title_of(job.game)}, and each system's correlations"
    summary = f"{heading}\n{aligned(table)}\nsee removal.csv"
    return {"effects": effects, "correlations": correlations}, summary


REMOVAL = Task(
    removal, reads=("counter", *SHOE_KEYS), writes=("removal.csv",), usual_game=BLACKJACK
)
