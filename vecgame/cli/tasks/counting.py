"""task=count and task=indices: what a card counter earns, and its index plays."""

import inspect
import warnings
from dataclasses import asdict
from typing import Any

from vecgame.checks import VecgameError, require_known
from vecgame.cli.spreadsheets import write_csv
from vecgame.cli.tasks.evaluation import BLACKJACK, Evaluation, Report, Task
from vecgame.core import title_of
from vecgame.display import aligned, short
from vecgame.games.blackjack import Blackjack, Counter
from vecgame.games.blackjack.counting import deriving, pricing
from vecgame.games.blackjack.counting.counter import TWO_BANKROLLS
from vecgame.games.blackjack.counting.players import LinearPlayer
from vecgame.games.blackjack.counting.result import AtCount
from vecgame.grading.solver import Metric
from vecgame.policy import Policy
from vecgame.progress import progress_bar, show
from vecgame.runs.folder import plain
from vecgame.runs.names import find_run, load_policy
from vecgame.runs.run import Run

_SHOWN_PLAYS = 25


def counter_of(job: Evaluation) -> Counter:
    """The counter that the job's keys describe."""
    if {"counter.money", "counter.bankroll"} <= {*job.typed}:
        raise VecgameError(TWO_BANKROLLS)
    settings = job.config.counter or {}
    require_known(settings, [*inspect.signature(Counter).parameters], "counter.")
    return Counter(**settings)


def _policy(job: Evaluation) -> Policy | None:
    """The chart or the run that `policy=` names, if any."""
    rules, trust = pricing.shoe_game(job.game).house_rules, job.config.trust
    if not job.names:
        return None
    if job.name == "hilo":
        raise VecgameError("here Hi-Lo is no policy=, but counter.system=hilo counter.indices=i18")
    if run := find_run(job.name):
        return Run(run[0], trust=trust).policy
    return load_policy(job.name, Blackjack(**rules), trust=trust)


def _described(job: Evaluation, counter: Counter, policy: Policy | None) -> str:
    """Who counts, and how."""
    table = f", sitting out below {counter.wong}" * (counter.wong is not None)
    table += f", with {counter.other_players} more at the table" * bool(counter.other_players)
    if isinstance(policy, LinearPlayer):
        return f"{job.name}, whose count is its predicted edge in quarters of a point{table}"
    count = f"running count from {counter.first_count(pricing.shoe_game(job.game).decks):g}"
    if counter.is_balanced:
        count = f"true count ({counter.deck_estimate} decks, {counter.rounding})"
    chart = f" on {job.name}" if job.names else ""
    return f"{counter.system}, {count}, indices {counter.indices}{chart}{table}"


def _heading(job: Evaluation, counter: Counter, policy: Policy | None) -> str:
    return f"{_described(job, counter, policy)}\non {title_of(job.game)}"


def _show_rounds(rounds: int) -> None:
    show(rounds, f"{short(rounds)} rounds")


def price(job: Evaluation) -> Report:
    """Play whole shoes, and price the counter's ramp."""
    config, policy = job.config, _policy(job)
    counter, games = counter_of(job), config.games or pricing.USUAL_ROUNDS
    if config.backend == "torch":
        warnings.warn("task=count always runs as a kernel, whatever backend= says", stacklevel=2)
    device = pricing.counting_device(config.device, games)
    with progress_bar(games + pricing.pilot_rounds(counter, games)):
        result = pricing.count(
            job.game,
            counter,
            policy,
            games=games,
            seed=config.seed,
            device=device,
            progress=_show_rounds,
        )
    heading = _heading(job, counter, policy)
    write_csv(job.folder / "count.csv", [AtCount._fields, *plain(result.by_count)])
    files = job.add_figure(result.figure(heading), "count")
    fields: dict[str, Any] = asdict(result) | {"by_count": [at._asdict() for at in result.by_count]}
    fields |= {"counter": config.counter, "objective": result.score}
    return fields | {"backend": "numba"}, f"{heading}\n{result}\nsee {files} and count.csv"


def indices(job: Evaluation) -> Report:
    """Derive index plays, and write them as a file that `counter.indices=` reads."""
    config, policy = job.config, _policy(job)
    counter, games = counter_of(job), config.games or deriving.USUAL_ROUNDS
    with progress_bar(games):
        plays = deriving.derive_indices(
            job.game, counter, policy, games=games, seed=config.seed, progress=_show_rounds
        )
    head = "hand", "upcard", "when", "play", "gain"
    rows = [(play.hand, play.upcard, play.when, play.play, play.gain or 0) for play in plays]
    write_csv(job.folder / "indices.csv", [head, *rows])
    shown = [[*row[:-1], f"{100 * row[-1]:.4f}"] for row in rows[:_SHOWN_PLAYS]]
    lines = [
        _heading(job, counter, policy),
        aligned([[*head[:-1], "bets in 100 rounds"], *shown]),
        f"indices.csv has all {len(rows)}, for counter.indices=",
    ]
    fields = {"indices": [dict(zip(head, row, strict=True)) for row in rows]}
    return fields | {"counter": config.counter, "games": games}, "\n".join(lines)


COUNT = Task(
    price,
    reads=("policy", "counter"),
    writes=("count.*",),
    paths=("counter.indices",),
    usual_game=BLACKJACK,
    metric=lambda _: Metric("score", lower_is_better=False, floor=None),
)
INDICES = COUNT._replace(run=indices, writes=("indices.csv",), metric=None)
