"""A round with a bet and insurance, on tensors. The hand itself is that of the plain game."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor

from vecgame.checks import Range, VecgameError
from vecgame.core import LEGAL, Game, title_of
from vecgame.games import cards
from vecgame.games.blackjack.house import HouseRules
from vecgame.games.blackjack.kernel import PAIR_FIELD, UPCARD
from vecgame.games.blackjack.rules import FIELDS, BlackjackRules
from vecgame.games.blackjack.shoe import kernel as k
from vecgame.subclasses import overridden_built_in_rules


def why_uncountable(game: Game) -> str:
    """The reason why the cards of `game` cannot be counted, or "" if they can."""
    if not isinstance(game, HouseRules):
        return f"counting is for blackjack, not {title_of(game)}"
    if not game.decks:
        return "the infinite deck cannot be counted; set game.decks above 0"
    if not game.cut_card:
        return (
            "counting needs a cut card, or every round has a fresh shoe. "
            f"For three quarters of the shoe, set game.cut_card={39 * game.decks}"
        )
    if (game.naturals, game.dealer_shows) != ("casino", "upcard"):
        return "counting needs game.naturals=casino and game.dealer_shows=upcard"
    return ""


def countable(game: Game) -> HouseRules:
    """Return `game`, or raise a VecgameError if its cards cannot be counted."""
    if reason := why_uncountable(game):
        raise VecgameError(reason)
    assert isinstance(game, HouseRules)
    return game


@dataclass(frozen=True)
class ShoeRules(HouseRules):
    """A bet, then insurance under an ace, then the hand. Rewards are in smallest bets."""

    cut_card: Annotated[int, Range(0)] = 234

    name = "blackjack_shoe"
    version = 1
    actions = (
        *BlackjackRules.actions,
        *("insure", "decline"),
        *(f"bet_{bet}" for bet in range(1, k.HIGHEST_BET + 1)),
    )
    words = k.WORDS
    kernel: ClassVar[Any] = k
    observes_shoe = True
    stake = k.HIGHEST_BET / 4
    fields = *FIELDS, "phase", "bet", "insured", *(f"unseen_{name}" for name in cards.NAMES)

    def __post_init__(self) -> None:
        if self.decks == 0:  # checked first, or the error would blame the default cut card
            countable(self)
        super().__post_init__()
        countable(self)
        rules = overridden_built_in_rules(type(self))
        of_the_hand = {*rules} & {*vars(HouseRules), "constants"} - {"scale", "longest_shoe"}
        if of_the_hand and "plain" not in rules:
            raise VecgameError(
                f"{type(self).__name__} overrides {', '.join(sorted(of_the_hand))}, but its hands "
                "are played by the game in `plain`; override that with a subclass of Blackjack"
            )

    @cached_property
    def plain(self) -> BlackjackRules:
        """The game that is played once the bet and insurance are settled."""
        return BlackjackRules(**self.house_rules)

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        unseen = (count + 1 for count in self.shoe_counts)
        return *self.plain.observation_sizes, k.PLAYING + 1, k.HIGHEST_BET + 1, 2, *unseen

    def shuffle(self, s: Tensor) -> None:
        self.plain.shuffle(s)

    def deal(self, s: Tensor) -> None:
        k.deal(self.constants, s)

    def step(self, s: Tensor, action: Tensor) -> None:
        bets, dealt, played = action >= k.BET_ONE, s.clone(), s.clone()
        self.plain.step(played, action)
        self.plain.deal_cards(dealt)
        dealt[k.BET], dealt[k.HAND_LEGAL] = action - k.BET_ONE + 1, dealt[LEGAL]
        s.copy_(dealt.where(bets, s))
        s[k.INSURED], s[LEGAL] = action == k.INSURE, s[k.HAND_LEGAL]
        self.plain.check_naturals(s)
        s[LEGAL].masked_fill_(bets & (s[UPCARD] == 1), k.INSURE_OR_DECLINE)
        s.copy_(played.where(action < k.INSURE, s))

    def settle(self, s: Tensor) -> None:
        self.plain.settle(s)

    def payoffs(self, s: Tensor) -> Tensor:
        payoff: Tensor = k.payoff(self.constants, s, 0)
        return payoff[:, None]

    def observe(self, s: Tensor) -> Tensor:
        shown = self.plain.observe(s)
        shown[:, PAIR_FIELD] *= s[k.BET] > 0
        low, high, _ = k.unseen(s, k.hidden_hole(s))
        more = k.phase(s[LEGAL]), s[k.BET], s[k.INSURED], *cards.counts_in(low, high)
        return torch.cat([shown, torch.stack(more, 1)], 1)

    def redraw(self, s: Tensor) -> None:
        redrawn = s.clone()
        self.plain.redraw_hole(redrawn, self.plain.has_peeked(s) & (k.phase(s[LEGAL]) == k.PLAYING))
        cards.prepare_draw(s)
        s.copy_(redrawn.where(s[k.BET] > 0, s))
