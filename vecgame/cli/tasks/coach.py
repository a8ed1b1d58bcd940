"""task=play with a cut card: shows the count, and scores the person's bets."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from vecgame.checks import VecgameError
from vecgame.cli.tasks.counting import counter_of
from vecgame.cli.tasks.evaluation import Evaluation
from vecgame.games.blackjack import count
from vecgame.games.blackjack.counting.players import CountingPlayer
from vecgame.games.blackjack.counting.pricing import shoe_game
from vecgame.games.blackjack.counting.ramps import Ramp
from vecgame.games.blackjack.counting.result import CountResult
from vecgame.games.blackjack.counting.tally import COUNTS
from vecgame.games.blackjack.shoe import kernel as k
from vecgame.games.blackjack.shoe.rules import why_uncountable
from vecgame.games.cards import counts_in

_ROUNDS = 20_000_000  # that find the edge at each count
_OURS = "your counter"


def take_bets(job: Evaluation) -> None:
    """Play the game with bets and insurance, by default in the place of the given counter."""
    counter = counter_of(job)
    if counter.other_players or counter.wong is not None:
        raise VecgameError("task=play has no use for counter.other_players or counter.wong")
    if max(counter.ramp or [counter.spread]) > k.HIGHEST_BET:
        raise VecgameError(f"at this table, bets go from 1 to {k.HIGHEST_BET}")
    shoe_game(job.game)
    job.change_game(_target_="vecgame.BlackjackShoe")
    if not job.names:
        job.use_policy(_OURS, counter.player(shoe_game(job.game)))


def coach_for(job: Evaluation) -> "Coach | None":
    """There is a coach wherever cards can be counted."""
    return None if why_uncountable(job.game) else Coach(job)


class Coach:
    """Keeps the count beside the person. A bet is worth its size times the edge at its count.

    `words` is the table at their decision.
    """

    def __init__(self, job: Evaluation) -> None:
        self._game, self._counter = shoe_game(job.game), counter_of(job)
        self._tally, self._bets = self._counter.tally(self._game), list[tuple[int, int]]()
        self.always_remarks = job.name == _OURS  # or else only with a hint
        if job.name == _OURS and isinstance(job.policy, CountingPlayer):
            job.policy.ramp = self._ramp

    @cached_property
    def _priced(self) -> CountResult:
        return count(self._game, replace(self._counter, hours=0), games=_ROUNDS, device="cpu")

    @property
    def _ramp(self) -> Ramp:
        return Ramp(tuple(self._priced.ramp), self._priced.ramp_from)

    def _unseen(self, words: list[int]) -> list[int]:
        low, high, _ = k.unseen(words, k.hidden_hole(words))
        return counts_in(low, high)

    def _place(self, words: list[int]) -> int:
        return int(self._tally.places(torch.tensor([self._unseen(words)])))

    def remark(self, words: list[int]) -> str:
        counter, unseen = self._counter, self._unseen(words)
        seen = np.subtract(self._game.shoe_counts, unseen)
        running = counter.first_count(self._game.decks) + float(seen @ np.array(counter.tags))
        text = f"running count {running:+g}, {sum(unseen) / 52:.1f} decks unseen"
        true_count = f", true count {COUNTS[self._place(words)]:+d}"
        return text + true_count * counter.is_balanced

    def note(self, words: list[int], action: int) -> None:
        if action >= k.BET_ONE:
            self._bets.append((self._place(words), action - k.BET_ONE + 1))

    def report(self) -> tuple[dict[str, Any], list[str]]:
        """Fields for result.json, and lines to print."""
        if not self._bets:
            return {}, []
        counts, rounds, edges = np.array([at[:3] for at in self._priced.by_count]).T
        line = np.polyfit(counts, edges, 1, w=np.sqrt(rounds))  # rare counts are noisy on their own
        places, bets = np.array(self._bets).T
        edge, advised = np.polyval(line, np.array(COUNTS)[places]), self._ramp.by_place()[places]
        yours, ramps = float(edge @ bets), float(edge @ advised)
        text = (
            f"By the count, your {len(bets)} bets were worth {yours:+.3f}; the ramp's would have "
            f"been worth {ramps:+.3f}, and bets of 1 {edge.sum():+.3f}."
        )
        return {"bets": len(bets), "bets_value": yours, "ramp_value": ramps}, [text]
