"""task=hand: the exact value of each action in one situation of twenty-one or blackjack."""

from typing import Any, TypeAlias

from vecgame.checks import VecgameError
from vecgame.cli.tasks.evaluation import BLACKJACK, SHOE_KEYS, TWENTY_ONE, Evaluation, Report, Task
from vecgame.core import title_of
from vecgame.display import aligned
from vecgame.games.blackjack.analysis.solver import BlackjackSolver
from vecgame.games.cards import card_value
from vecgame.games.twenty_one.analysis.equilibrium import affordable_order
from vecgame.games.twenty_one.analysis.solver import TwentyOneSolver
from vecgame.games.twenty_one.rules import MOST_LISTED_PLAYERS
from vecgame.grading.accuracy import explained
from vecgame.grading.exact import policy_values, solver_for
from vecgame.policy import View

_Columns: TypeAlias = dict[str, dict[str, Any]]  # by heading: an `action`, the `values` and `win`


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
    fields = {"hands": config.hands, "seat": seat, "values": values, "best": best, "win": win}
    columns = {"equilibrium": {"action": best, "values": values, "win": win}}
    table = _table(job, view, columns, fields) if job.names else _aligned(columns)
    shown = "  ".join(",".join(cards) for cards in config.hands)
    heading = f"seat {seat} to act with the hands {shown} on {title_of(game)}"
    assumes = TwentyOneSolver(game, affordable_order(game)).assumes
    return fields | {"assumes": assumes}, f"{heading}\n{table}"


def _table(job: Evaluation, view: View, best: _Columns, fields: dict[str, Any]) -> str:
    """The best play beside the policy's estimates and their exact values, which join `fields`."""
    truth = policy_values(job.game, job.policy) if job.policy.gives_estimates else None
    said = fields["network"] = explained(job.policy, view, truth)
    exact = {"exact for its play": said["exact"] | {"action": "-"}} if said["exact"] else {}
    return _aligned(best | {job.name: said} | exact)


def _aligned(columns: _Columns) -> str:
    """What each player makes of the situation, with a dash for each estimate that it lacks."""
    actions = [*next(iter(columns.values()))["values"]]
    cells = [["", *actions, "win", "action"]]
    for name, said in columns.items():
        values = said["values"] or {}
        numbers = [f"{values[action]:.4f}" if action in values else "-" for action in actions]
        win = "-" if said["win"] is None else f"{said['win']:.1%}"
        cells.append([name, *numbers, win, said["action"]])
    return aligned([*zip(*cells, strict=True)])


def _blackjack_hand(job: Evaluation, solver: BlackjackSolver) -> Report:
    config = job.config
    if config.hands is not None or config.seat is not None:
        raise VecgameError("hands= and seat= are for twenty-one; blackjack takes hand= and upcard=")
    if config.hand is None or config.upcard is None:
        raise VecgameError("task=hand needs a hand and an upcard, as in hand=[8,8] upcard=10")
    policies = [*map(job.load, job.names)]  # all but a network only bring their game
    shown = config.upcard if isinstance(config.upcard, list) else [config.upcard]
    held, upcards = [*map(card_value, config.hand)], [*map(card_value, shown)]
    actions = solver.hand(held, upcards)
    ranked = sorted(actions.items(), key=lambda item: -item[1])
    lines = [f"{','.join(config.hand)} against {','.join(map(str, shown))} on {title_of(job.game)}"]
    fields: dict[str, Any] = {"hand": config.hand, "upcard": config.upcard, "actions": actions}
    if len(policies) == len(shown) == 1 and policies[0].gives_estimates:
        view = View(*job.game.situation(held, upcards[0]), game=job.game)
        best = {"action": ranked[0][0], "values": dict(ranked), "win": None}
        lines.append(_table(job, view, {"best play": best}, fields))
    else:
        lines += [f"{action:10}{value:+.6f}" for action, value in ranked]
    is_offered = len(held) == 2 and upcards == [1]
    if is_offered and (insurance := solver.insurance(held)) is not None:
        fields["insurance"] = insurance
        advice = "so take it" if insurance > 0 else "so decline it" if insurance else "an even bet"
        lines.append(f"insurance {insurance:+.6f}, {advice}")
    return fields | {"best": ranked[0][0], "assumes": solver.assumes}, "\n".join(lines)


HAND = Task(
    hand, reads=("policy", "hand", "upcard", "hands", "seat", *SHOE_KEYS), usual_game=BLACKJACK
)
