"""Hold'em players that act by the votes of rules, on tensors and in a kernel.

A player stays in the hand if the votes to call or bet outnumber those to fold. It then bets if the
votes to bet outnumber those to call, in the size with most votes, the smaller on a tie.

Rules are compiled to a table `[phase, value, column]` of words with a bit for each rule. The phase
is before or after the flop. A field's column holds the rules that admit each value, so the rules
that fire are the AND of one word a field. The column VOTES holds the rules behind each action.
"""

from collections.abc import Sequence
from functools import cache, reduce
from operator import and_
from typing import Any

import torch
from torch import Tensor

from vecgame.chance import Integers, below, branch
from vecgame.checks import VecgameError
from vecgame.core import COUNTER, LEGAL, SEAT, Game, Row, jitable
from vecgame.engines import Program
from vecgame.engines.drivers import Decide
from vecgame.games.holdem import Holdem
from vecgame.games.holdem.hands import count
from vecgame.games.holdem.kernel import ALL_IN, CALL, FOLD, FULL_POT, HALF_POT, MIN_RAISE
from vecgame.games.holdem.rules import BETTING, MADE_HAND, STARTING_HAND, SUMMARY
from vecgame.models.evolution.poker_rules import ALWAYS_CALL, RULES, TIGHT_AGGRESSIVE, Rule
from vecgame.policy import Policy, View, certainly

GENES = len(RULES)
LARGEST_POOL = 1024  # as far as `below` goes

_PHASES = [*BETTING, *STARTING_HAND], [*BETTING, *MADE_HAND]
_BETTING, _FIELDS = len(BETTING), len(_PHASES[0])
_VOTES, _MEMBERS = _FIELDS, _FIELDS + 1  # the latter holds the size of the player's pool
_VALUES, _COLUMNS = max(SUMMARY.values()), _MEMBERS + 1


@cache
def _compiled(rules: tuple[Rule, ...]) -> tuple[Tensor, Tensor]:
    """The table with no rule switched on, and what each adds to it `[rule, phase, action]`."""
    table = [[[0] * _COLUMNS for _ in range(_VALUES)] for _ in _PHASES]
    votes = torch.zeros(len(rules), len(_PHASES), ALL_IN + 1, dtype=torch.int64)
    used = [0, 0]
    for number, rule in enumerate(rules):
        phase = int(not rule.preflop)
        bit, used[phase] = 1 << used[phase], used[phase] + 1
        votes[number, phase, rule.action] = bit
        columns = [_PHASES[phase].index(fact.field) for fact in rule.facts]
        for value, row in enumerate(table[phase]):
            fails = {c for c, f in zip(columns, rule.facts, strict=True) if value not in f.values}
            for column in set(range(_FIELDS)) - fails:
                row[column] |= bit
    return torch.tensor(table), votes


def _tables(rules: tuple[Rule, ...], genomes: Tensor) -> Tensor:
    """The tables `[player, phase, value, column]` of `genomes[player, rule]`."""
    table, votes = _compiled(rules)
    tables = table.repeat(len(genomes), 1, 1, 1)
    tables[:, :, : ALL_IN + 1, _VOTES] = (genomes[:, :, None, None] * votes).sum(1)
    return tables


@jitable
def _elect(votes: Sequence[Integers], legal: Integers) -> Integers:
    """The action for the votes and a LEGAL word. A bet that takes the whole stack is all in."""
    fold, call = votes[FOLD], votes[CALL]
    least, half, pot, everything = votes[MIN_RAISE], votes[HALF_POT], votes[FULL_POT], votes[ALL_IN]
    bet = least + half + pot + everything
    is_least = (least >= half) & (least >= pot) & (least >= everything)
    is_half = (half > least) & (half >= pot) & (half >= everything)
    is_pot = (pot > least) & (pot > half) & (pot >= everything)
    size = ALL_IN - 3 * (is_least & (legal & 1 << MIN_RAISE != 0))
    size = size - 2 * (is_half & (legal & 1 << HALF_POT != 0))
    size = size - 1 * (is_pot & (legal & 1 << FULL_POT != 0))
    bets = (call + bet > fold) & (bet > call) & (legal & 1 << ALL_IN != 0)
    folds = (call + bet <= fold) & (legal & 1 << FOLD != 0)
    return CALL + (size - CALL) * bets - 1 * folds


@jitable
def _member(counter: Integers, seat: Integers, members: Integers | int) -> Integers:
    """Who of a pool has a seat. Hold'em draws at the deal only, so COUNTER holds for a hand."""
    return below(branch(counter) + seat, members)


def by_votes(kernel: Any) -> Decide:
    """Decides by `tables[player, member, phase, value, column]`."""

    @jitable
    def decide(r: Any, s: Row, tables: Row, player: int, counter: int) -> int:
        members = tables[player, 0, 0, 0, _MEMBERS]
        member = _member(s[COUNTER], s[SEAT], members) if members > 1 else 0
        betting = kernel.betting(r, s)
        phase = min(betting[0], 1)
        cards = kernel.made_hand(s) if phase else kernel.starting_hand(s)
        table, fired = tables[player, member, phase], -1
        # Masking a value tells the compiler that it is not negative.
        for column in range(_BETTING):
            fired &= table[betting[column] & 31, column]
        for column in range(_BETTING, _FIELDS):
            fired &= table[cards[column - _BETTING] & 31, column]
        votes = (
            count(fired & table[FOLD, _VOTES]),
            count(fired & table[CALL, _VOTES]),
            count(fired & table[MIN_RAISE, _VOTES]),
            count(fired & table[HALF_POT, _VOTES]),
            count(fired & table[FULL_POT, _VOTES]),
            count(fired & table[ALL_IN, _VOTES]),
        )
        action: int = _elect(votes, s[LEGAL])
        return action

    return decide


def _act(tables: Tensor, player: Tensor, view: View) -> Tensor:
    """What `by_votes` decides for `tables[player[table]]`."""
    fields = view.observation.T[: len(SUMMARY)].long()
    betting, starting, made = fields.split([len(BETTING), len(STARTING_HAND), len(MADE_HAND)])
    phase = betting[0].clamp(max=1)
    values = enumerate([*betting, *made.where(phase == 1, starting)])
    fired = reduce(and_, (tables[player, phase, value, column] for column, value in values))
    votes = count(fired[:, None] & tables[player, phase, : ALL_IN + 1, _VOTES])
    legal = torch.stack([mask * (1 << a) for a, mask in enumerate(view.legal.T)]).sum(0)
    return _elect(votes.unbind(1), legal)


def require_holdem(game: Game, who: str) -> None:
    """Refuse any other game."""
    if not isinstance(game, Holdem):
        raise VecgameError(f"{who} can only play game=holdem, not {game.name}")


class RulePlayer(Policy):
    """Plays by all of `rules`, or by those that `genomes[member, rule]` switch on.

    Several members make a pool, from which each seat draws one for a whole hand.
    """

    def __init__(self, game: Game, rules: tuple[Rule, ...], genomes: Tensor | None = None) -> None:
        require_holdem(game, "a rule player")
        if genomes is None:
            genomes = torch.ones(1, len(rules), dtype=torch.bool)
        self.plans = len(genomes) > 1
        self._tables = _tables(rules, genomes)
        self._tables[..., _MEMBERS] = len(genomes)

    def __call__(self, view: View) -> Tensor:
        self._tables = self._tables.to(view.legal.device)
        member = self._tables.new_zeros(len(view.legal))
        if self.plans:
            if view._tables is None:
                raise VecgameError("a pool of genomes needs live tables to draw its members")
            s = view._tables.words
            member = _member(s[COUNTER], s[SEAT], len(self._tables))
        return certainly(_act(self._tables, member, view), view)

    def _program(self, game: Game, device: torch.device) -> Program:
        require_holdem(game, "a rule player")
        return Program(by_votes, self._tables[None].to(device))


class Genome(RulePlayer):
    """A hold'em player of 105 bits, given as text of 0s and 1s. It prints as its rules."""

    def __init__(self, game: Game, bits: str) -> None:
        if not isinstance(bits, str) or set(bits) - {"0", "1"}:
            raise VecgameError(f"a genome is text of 0s and 1s, not {bits!r}")
        if len(bits) != GENES:
            raise VecgameError(f"a genome has {GENES} bits, not {len(bits)}")
        super().__init__(game, RULES, torch.tensor([[bit == "1" for bit in bits]]))
        self.bits = bits

    def __str__(self) -> str:
        chosen = zip(RULES, self.bits, strict=True)
        return "\n".join(str(rule) for rule, bit in chosen if bit == "1")


def always_call(game: Game) -> Policy:
    """Checks or calls, whatever it holds."""
    return RulePlayer(game, ALWAYS_CALL)


def tight_aggressive(game: Game) -> Policy:
    """Plays few hands, and bets the good ones."""
    return RulePlayer(game, TIGHT_AGGRESSIVE)


class Population:
    """A team of `genomes[player, rule]`."""

    def __init__(self, genomes: Tensor, device: torch.device) -> None:
        self._tables = _tables(RULES, genomes).to(device)
        self.program = Program(by_votes, self._tables[:, None])

    def act(self, view: View, player: Tensor, counters: Tensor) -> Tensor:
        return _act(self._tables, player, view)
