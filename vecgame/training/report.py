"""What a run says of itself: the lines that it prints, and its result.json."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import torch

from vecgame import progress
from vecgame.display import short
from vecgame.models import Learner, NetworkPolicy
from vecgame.runs.checkpoint import SavedPolicy
from vecgame.runs.folder import write_result
from vecgame.training.clock import Stopwatch
from vecgame.training.grader import Grader


class Report:
    """Reports on a run from its start to its end. `setup_seconds` went before its first update.

    `name` is the run's folder as the user knows it, and `together` the size of its group.
    """

    def __init__(
        self,
        name: Path,
        learner: Learner,
        grader: Grader,
        clock: Stopwatch,
        setup_seconds: float,
        together: int,
    ) -> None:
        self._name, self._folder, self._together = name, name.absolute(), together
        self._learner, self._grader, self._clock = learner, grader, clock
        self._setup_seconds, self._threads = setup_seconds, torch.get_num_threads()

    def started(self) -> None:
        """Say what is being trained."""
        learner, engine = self._learner, self._learner.setup.engine
        where = f"{self._together} runs together" if self._together > 1 else f"in {self._name}"
        print(
            f"{type(learner).__name__} on {engine.game.id}: {short(learner.budget)} games, "
            f"device={engine.device} backend={engine.backend}, {where}",
            flush=True,
        )

    def logged(self, is_graded: bool, runs: int = 1) -> None:
        """Move the progress bar, or else give each grade a line. This is the best of the `runs`."""
        games, seconds, grade = self._learner.games, self._clock.seconds, self._grader.as_text()
        best = f"best of {runs}: " if runs > 1 and grade else ""
        note = f"{short(games)} games  {short(runs * games / seconds)} games/s  {best}{grade}"
        progress.show(games, note)
        if is_graded and not progress.has_bar():
            progress.say(f"{seconds:6.1f} s  {note}")

    def fields(self) -> dict[str, Any]:
        """What result.json holds however the run ends."""
        setup = self._learner.setup
        return {
            "setup_seconds": self._setup_seconds,
            "game": setup.game.id,
            "device": setup.device.type,
            "backend": setup.engine.backend,
            "ranks": setup.ranks,
            "threads": self._threads,
            "together": self._together,
            "games": self._learner.games,
            "seconds": self._clock.seconds,
            **self._grader.latest_exact_grade(),
            "graded_games": self._grader.graded_at or None,
            **self._graded_decks(),
            "compile_seconds": self._clock.compile_seconds,
            "grading_seconds": self._grader.seconds,
            "graphs": setup.graphs.enabled,
        }

    def _graded_decks(self) -> dict[str, int]:
        """The decks on which the exact grade was worked out, in a game that has such a rule."""
        decks = asdict(self._grader.solved_game).get("decks")
        has_decks = self._grader.latest_exact_grade() and isinstance(decks, int)
        return {"graded_decks": cast(int, decks)} if has_decks else {}

    def interrupted(self) -> None:
        """Record that the run can be resumed."""
        write_result(self._folder, "interrupted", self.fields())

    def finished(
        self, stopped_by: str | None, best: SavedPolicy | None, closing_report: dict[str, Any]
    ) -> None:
        """Record and print the final result. `stopped_by` is what ended it within its budget."""
        learner, grader = self._learner, self._grader
        # A learner's curve may be an estimate, which it replaces by a better one at the end.
        result, objective = self.fields(), closing_report.pop("objective", grader.objective)
        grade = brief = f"{grader.metric.name} {objective:.6f}" if grader.metric else ""
        if isinstance(policy := learner.policy(), NetworkPolicy):
            result["acting"] = policy.acting
            grade += f" for {policy.acting} play"
        if grader.solver and grader.latest_exact_grade():
            result["assumes"] = grader.solver.assumes
            if grader.solved_game != learner.setup.game:
                result["assumes"] += ", although the game is played with real decks"
            if grader.metric == grader.solver.metric:
                grade += f"; assumes {result['assumes']}"
        if grader.metric:
            result |= {"metric": asdict(grader.metric), "objective": objective}
        if best:
            result["best"] = {"games": best.games, "objective": best.grade}
        if stopped_by:
            result["stopped_by"] = stopped_by
            grade = f"stopped by {stopped_by}; {grade}".removesuffix("; ")
        times = (
            f"{learner.games:,} games in {result['seconds']:.1f} s, after "
            f"{self._setup_seconds:.1f} s to set up and "
            f"{result['compile_seconds']:.1f} s to compile or load kernels"
        )
        summary = closing_report.pop("summary", "")
        write_result(self._folder, "done", result | closing_report)
        if self._together > 1:
            print(f"{self._name}: {learner.games:,} games, {brief}".removesuffix(", "))
        else:
            print("\n".join(filter(None, [times, grade, summary])))
