"""task=hand: the exact value of each action in one situation of twenty-one or blackjack."""

from typing import Any

from vecgame.checks import VecgameError
from vecgame.cli.tasks.evaluation import BLACKJACK, SHOE_KEYS, TWENTY_ONE, Evaluation, Report, Task
from vecgame.core import title_of
from vecgame.display import aligned
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.cards import card_value
from vecgame.games.twenty_one.analysis.equilibrium import affordable_order
from vecgame.games.twenty_one.analysis.solver import TwentyOneSolver
from vecgame.games.twenty_one.rules import MOST_LISTED_PLAYERS
from vecgame.grading.exact import solver_for
from vecgame.models.policies.network import explained
from vecgame.policy import View


def seat_the_hands(job: Evaluation) -> None:
    """Unless a run or `game=` says otherwise, twenty-one has a player for each of `hands`."""
    hands = job.config.hands or []
    if job.game_config["_target_"] == TWENTY_ONE and "players" not in job.game_config:
        if not 2 <= len(hands) <= MOST_LISTED_PLAYERS:
            raise VecgameError(f"hands= takes the cards of 2 to {MOST_LISTED_PLAYERS} seats")
        job.change_game(players=len(hands))


def hand(job: Evaluation) -> Report:
    """Value each action, in the game that the keys and the policy imply."""
    if isinstance(solver := solver_for(job.game), BlackjackSolver):
        return _blackjack_hand(job, solver)
    if isinstance(solver, TwentyOneSolver):
        return _twenty_one_hands(job, solver)
    raise VecgameError(f"task=hand is for twenty-one and blackjack, not {job.game.name}")


def _twenty_one_hands(job: Evaluation, solver: TwentyOneSolver) -> Report:
    config, game = job.config, solver.game
    if config.hands is None or config.hand is not None or config.upcard is not None:
        raise VecgameError(
            "in twenty-one, task=hand takes every seat's cards and the seat to act, as in "
            "hands=[[10,6],[9,9],[5,4],[A,7]] seat=0; hand= and upcard= are for blackjack"
        )
    if any(len(cards) < 2 for cards in config.hands):
        raise VecgameError("each of hands= has at least the two cards that it was dealt")
    seat = config.seat or 0
    view = View(*game.situation(config.hands, seat), game=game)
    values = dict(zip(game.actions, solver.action_values(view)[0].tolist(), strict=True))
    best, win = max(values, key=values.__getitem__), float(solver.win_chances(view))
    columns: dict[str, dict[str, Any]] = {
        "equilibrium": {"action": best, "values": values, "win": win}
    }
    fields = {"hands": config.hands, "seat": seat, "values": values, "best": best, "win": win}
    if job.names:
        columns[job.name] = fields["network"] = explained(job.policy, game, view)
    table = zip(["", *game.actions, "win", "action"], *map(_column, columns.items()), strict=True)
    shown = "  ".join(",".join(cards) for cards in config.hands)
    heading = f"seat {seat} to act with the hands {shown} on {title_of(game)}"
    assumes = TwentyOneSolver(game, affordable_order(game)).assumes
    return fields | {"assumes": assumes}, f"{heading}\n{aligned([*table])}"


def _column(named: tuple[str, dict[str, Any]]) -> list[str]:
    """What a player makes of the situation, with a dash for each estimate that it lacks."""
    name, said = named
    values = [f"{value:.4f}" for value in said["values"].values()] if said["values"] else ["-"] * 2
    return [name, *values, "-" if said["win"] is None else f"{said['win']:.1%}", said["action"]]


def _blackjack_hand(job: Evaluation, solver: BlackjackSolver) -> Report:
    config = job.config
    if config.hands is not None or config.seat is not None:
        raise VecgameError("hands= and seat= are for twenty-one; blackjack takes hand= and upcard=")
    if config.hand is None or config.upcard is None:
        raise VecgameError("task=hand needs a hand and an upcard, as in hand=[8,8] upcard=10")
    for name in job.names:  # it only brings its game, but must exist
        job.load(name)
    shown = config.upcard if isinstance(config.upcard, list) else [config.upcard]
    held, upcards = [*map(card_value, config.hand)], [*map(card_value, shown)]
    actions = solver.hand(held, upcards)
    ranked = sorted(actions.items(), key=lambda item: -item[1])
    lines = [f"{','.join(config.hand)} against {','.join(map(str, shown))} on {title_of(job.game)}"]
    lines += [f"{action:10}{value:+.6f}" for action, value in ranked]
    fields: dict[str, Any] = {"hand": config.hand, "upcard": config.upcard, "actions": actions}
    is_offered = len(held) == 2 and upcards == [1]
    if is_offered and (insurance := solver.insurance(held)) is not None:
        fields["insurance"] = insurance
        advice = "so take it" if insurance > 0 else "so decline it" if insurance else "an even bet"
        lines.append(f"insurance {insurance:+.6f}, {advice}")
    return fields | {"best": ranked[0][0], "assumes": solver.assumes}, "\n".join(lines)


HAND = Task(
    hand, reads=("policy", "hand", "upcard", "hands", "seat", *SHOE_KEYS), usual_game=BLACKJACK
)
