"""task=play: a person at the table."""

import sys
from dataclasses import dataclass, field
from itertools import count

import torch
from torch import Tensor

from vecgame.cli.tasks.coach import Coach, coach_for, take_bets
from vecgame.cli.tasks.evaluation import Evaluation, Report, Task
from vecgame.grading.exact import find_solver
from vecgame.models import NetworkPolicy
from vecgame.narrator import narrator_for
from vecgame.policy import View, probabilities

_SHOWN_MISTAKES = 5


class _Leaves(Exception):
    """The person has left the table."""


@dataclass
class _Sitting:
    """A team that asks the person whenever their seat is to act, and keeps their record."""

    job: Evaluation
    coach: Coach | None
    seat: int = 0
    undealt: list[int] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)  # of all seats in this game
    decisions: int = 0
    mistakes: list[tuple[float, str]] = field(default_factory=list)
    is_judged_exactly: bool = False
    program = None

    def __post_init__(self) -> None:
        self.narrator, self.solver = narrator_for(self.job.game), find_solver(self.job.game)
        self.team, self.seating = self.job.seated()

    def table(self) -> str:
        return self.narrator.show(self.undealt.copy(), self.actions.copy(), self.seat)

    def _words(self) -> list[int]:
        return self.narrator.replay(self.undealt.copy(), self.actions.copy())

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        legal = view.legal[0].nonzero()[:, 0].tolist()
        if player >= 0:
            action = int(self.team.act(view, player, counters))
        elif len(legal) == 1:
            action = legal[0]
        else:
            action = self._ask(view, legal)
            self._judge(view, action)
            if self.coach:
                self.coach.note(self._words(), action)
        self.actions.append(action)
        return torch.full_like(player, action)

    def _ask(self, view: View, legal: list[int]) -> int:
        names = self.job.game.actions
        letters = {action: key.lower() for action, key in enumerate(self.narrator.keys)}
        keys = {letters.get(action, str(action + 1)): action for action in legal}
        menu = "  ".join(f"[{key}] {names[action]}" for key, action in keys.items())
        keys |= {names[action]: action for action in legal}
        print(f"\n{self.table()}")
        if self.job.config.hints:
            print(self._help(view, legal))
        elif self.coach and self.coach.always_remarks:
            print(self.coach.remark(self._words()))
        if sys.stdin is None:
            raise _Leaves
        while True:
            try:
                answer = input(f"{menu}  [?] hint  [q] quit > ").strip().lower()
            except UnicodeDecodeError:
                answer = ""
            except (EOFError, KeyboardInterrupt):
                print()
                raise _Leaves from None
            if answer in keys:
                return keys[answer]
            if answer in ("q", "quit"):
                raise _Leaves
            print(
                self._help(view, legal)
                if answer in ("?", "hint")
                else "That is not one of the choices."
            )

    def _choice(self, view: View) -> int:
        return int(probabilities(self.job.policy, view).argmax())

    def _exact_values(self, view: View) -> Tensor | None:
        return self.solver.action_values(view.copy()) if self.solver else None

    def _help(self, view: View, legal: list[int]) -> str:
        remarks = [self.coach.remark(self._words())] if self.coach else []
        return "\n".join([*remarks, self._hint(view, legal)])

    def _hint(self, view: View, legal: list[int]) -> str:
        names, policy = self.job.game.actions, self.job.policy

        def listed(values: Tensor, win: Tensor | None) -> str:
            text = "  ".join(f"{names[action]} {values[0, action]:+.3f}" for action in legal)
            return text if win is None else f"{text}  win {win[0]:.0%}"

        hint = f"hint: {self.job.name} would {names[self._choice(view)]}"
        if (chances := probabilities(policy, view)[0]).max() < 1:
            mix = "  ".join(f"{names[action]} {chances[action]:.0%}" for action in legal)
            hint = f"hint: {self.job.name} mixes {mix}"
        if isinstance(policy, NetworkPolicy) and policy.gives_estimates:
            hint += f"; it values {listed(*policy.values(view))}"
        if self.solver and (exact := self._exact_values(view)) is not None:
            hint += f"; exact values {listed(exact, self.solver.win_chances(view.copy()))}"
        return hint

    def _judge(self, view: View, action: int) -> None:
        """Compare a decision with the best one or, without a solver, with the policy's."""
        self.decisions += 1
        if (exact := self._exact_values(view)) is not None:
            values, self.is_judged_exactly = exact[0], True
            best, cost = int(values.argmax()), float(values.max() - values[action])
            if cost < 1e-9:
                return
        else:
            best, cost = self._choice(view), 0.0
            if best == action:
                return
        names = self.job.game.actions
        verdict = f"{names[action]} instead of {names[best]}" + f" cost {cost:.3f}" * (cost > 0)
        self.mistakes.append((cost, f"{verdict}:\n{self.table()}".replace("\n", "\n    ")))


def play(job: Evaluation) -> Report:
    """Deal until the person leaves or `games` are played. The policy plays their cards too."""
    coach = coach_for(job)
    sitting, engine, seats = _Sitting(job, coach), job.engine, job.game.seats
    games, yours, policys = 0, 0.0, 0.0
    deals = (
        (shoe, undealt, tables)
        for shoe in count()
        for _, undealt, tables in engine.rounds(job.config.seed, shoe, 1)
    )
    print(f"You sit in for {job.heading()[1]}.")
    for shoe, undealt, tables in deals:
        seat = sitting.seat = shoe % seats
        sitting.undealt, sitting.actions = undealt[:, 0].tolist(), []
        lineup = torch.tensor([sitting.seating], device=engine.device).roll(seat, 1)
        same_cards = tables.copy()
        theirs = float(engine.finish(same_cards, sitting.team, lineup).reward[0, seat])
        lineup[0, seat] = -1
        print(f"\n--- game {games + 1} ---")
        try:
            mine = float(engine.finish(tables, sitting, lineup).reward[0, seat])
        except _Leaves:
            break
        games, yours, policys = games + 1, yours + mine, policys + theirs
        print(f"\n{sitting.table()}\nYou get {mine:+.4g}, and have {yours:+.4g} so far.")
        if games == job.config.games:
            break

    right, cost = sitting.decisions - len(sitting.mistakes), sum(c for c, _ in sitting.mistakes)
    is_exact = sitting.is_judged_exactly or (sitting.solver and not sitting.decisions)
    verdict = f"the best; the rest cost {cost:.3f} in all" if is_exact else "the policy's too"
    lines = [
        f"\nAfter {games} games you have {yours:+.4g}.",
        f"On the same deals, {job.name} has {policys:+.4g}.",
        f"{right} of your {sitting.decisions} decisions were {verdict}.",
        *(f"  {text}" for _, text in sorted(sitting.mistakes, reverse=True)[:_SHOWN_MISTAKES]),
    ]
    fields = {"games": games, "score": yours, "policy_score": policys}
    fields |= {"decisions": sitting.decisions, "best_decisions": right}
    fields |= {"cost": cost} if is_exact else {}
    coached, remarks = coach.report() if coach else ({}, [])
    return job.heading()[0] | fields | coached, "\n".join(lines + remarks)


PLAY = Task(
    play, reads=("policy", "opponents", "counter"), is_interactive=True, with_counter=take_bets
)
