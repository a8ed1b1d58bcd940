"""Every game keeps the contract on every device, and the contract catches games that do not."""

import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch

from examples.higher_lower import GUESS, HIDDEN, SHOWN, HigherLower
from vecgame import (
    Blackjack,
    BlackjackShoe,
    Env,
    FlopHoldem,
    Game,
    Holdem,
    Kuhn,
    Leduc,
    TwentyOne,
    VecgameError,
)
from vecgame.chance import branch
from vecgame.core import COUNTER, CUT, LEGAL, SEAT
from vecgame.engines import TensorEngine
from vecgame.engines.selftest.parity import random_play
from vecgame.testing import check_game

GAMES = {
    "blackjack": Blackjack(),
    "blackjack-liberal-shoe-runs-out": Blackjack(
        decks=1,
        cut_card=52,
        hit_soft17=True,
        max_split_hands=8,
        resplit_aces=True,
        hit_split_aces=True,
        late_surrender=True,
        blackjack_payout=1.2,
    ),
    "blackjack-european": Blackjack(
        dealer_peek=False,
        double_on="9-11",
        double_after_split=False,
        max_split_hands=2,
        late_surrender=True,
    ),
    "blackjack-gymnasium": Blackjack(
        decks=0, double_on="none", max_split_hands=1, naturals="gymnasium", sab=False, natural=True
    ),
    "blackjack-instant21": Blackjack(
        decks=0, naturals="none", player_21_wins=True, dealer_shows="total"
    ),
    "blackjack-early-surrender": Blackjack(early_surrender="ten", double_split_aces=True),
    "blackjack-original-bets": Blackjack(
        dealer_peek=False, original_bets_only=True, early_surrender="any", shoe=(24, *[3] * 8, 40)
    ),
    "blackjack_shoe": BlackjackShoe(decks=1, cut_card=52, early_surrender="any"),
    "twenty_one": TwentyOne(),
    "twenty_one-2-infinite-win": TwentyOne(players=2, decks=0, payoff="win"),
    "twenty_one-6-rank": TwentyOne(players=6, payoff="rank"),
    "holdem": Holdem(),
    "holdem-heads-up": Holdem(players=2),
    "flop_holdem": FlopHoldem(),
    "flop_holdem-small": FlopHoldem(ranks=3, shows_strength=False),
    "kuhn": Kuhn(),
    "leduc": Leduc(),
    "outside": HigherLower(),
}


def _on_gpu(device, present):
    return pytest.param(
        device, marks=[pytest.mark.gpu, pytest.mark.skipif(not present, reason=f"no {device}")]
    )


DEVICES = [
    "cpu",
    _on_gpu("cuda", torch.cuda.is_available()),
    _on_gpu("mps", torch.backends.mps.is_available()),
]
each_game = pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)


@pytest.mark.slow
@each_game
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.filterwarnings("error:.*cards")
def test_the_game_keeps_the_contract(game, device):
    assert check_game(game, device) is None


@each_game
def test_a_redraw_forgets_the_hidden_cards(game):
    def redrawn(s, salt):
        s = s.clone()
        s[COUNTER] = branch(torch.arange(s.shape[1]) + salt)
        game.redraw(s)
        return s

    played = random_play(TensorEngine(game, torch.device("cpu")), 256, 6)
    live = torch.cat([s[:, s[LEGAL] != 0] for _, s, _ in played], 1)
    assert torch.equal(redrawn(redrawn(live, 10**6), 0), redrawn(live, 0))


@pytest.mark.parametrize("backend", ["torch", "numba"])
def test_an_env_on_the_cpu_refuses_an_illegal_action_at_once(backend):
    env = Env(Blackjack(), 4, device="cpu", backend=backend)
    env.reset()
    with pytest.raises(VecgameError, match="illegal action"):
        env.step(torch.full((4,), Blackjack.actions.index("surrender")))


def _after(method, edit):
    """A method of HigherLower that also edits the words."""

    def patched(self, s, *more):
        getattr(HigherLower, method)(self, s, *more)
        edit(s)

    return {method: patched}


def _same_cards(self, s):
    s[COUNTER] += 1
    return torch.ones_like(s[COUNTER])


def _listing(rows):
    return {"observations": lambda self: tuple(t[rows] for t in HigherLower.observations(self))}


BREACHES = {
    "`words` must count": {"words": 2},
    "`fields` must be a tuple": {"fields": "shown"},
    "`baselines` must be a tuple": {"baselines": "random"},
    "must return a Solver": {"make_solver": lambda self: self},
    "its kernel has no `shuffle`": {"kernel": SimpleNamespace(WORDS=7, SEATS=1)},
    "ends at the deal": _after("deal", lambda s: s[LEGAL].mul_(s[SHOWN] > 0)),
    r"`observe` gave \[512\]": {"observe": lambda self, s: s[SHOWN]},
    "`payoffs` gave torch.float32": {"payoffs": lambda self, s: s[GUESS, :, None] / 2},
    "global generator": _after("deal", lambda s: s[HIDDEN].random_(13)),
    "LEGAL marks an action": _after("deal", lambda s: s[LEGAL].fill_(7)),
    "SEAT is not one": _after("step", lambda s: s[SEAT].add_(1)),
    "field 0 runs from 0 to 12": {"observation_sizes": (12,)},
    "`redraw` changes the observation": {"observe": lambda self, s: s[HIDDEN, :, None]},
    r"`observations` lacks \[0\]": _listing(slice(1, None)),
    "two listed observations": {"index": lambda self, seen, legal: seen[:, 0].long() // 2},
    "depends on the others": _after("deal", lambda s: s[HIDDEN].copy_(s[HIDDEN].roll(1))),
    "without moving COUNTER": _after("deal", lambda s: s[COUNTER].sub_(2)),
    "the same cards": {"_draw": _same_cards},
    "has not ended": _after("step", lambda s: s[LEGAL].fill_(3)),
    "more games than `longest_shoe`": _after("shuffle", lambda s: s[CUT].add_(s[COUNTER] + 5)),
    "reads values on the host": _after("step", lambda s: bool(s[GUESS].any())),
    "float64": _after("step", lambda s: s[GUESS].double()),
    "integer matrices": _after("step", lambda s: s @ s.T),
    "settling twice": _after("settle", lambda s: s[GUESS].neg_()),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", BREACHES)
def test_a_broken_game_is_caught(cause):
    broken = type("Broken", (HigherLower,), BREACHES[cause])
    with torch.random.fork_rng(devices=[]), pytest.raises(VecgameError, match=cause):
        check_game(broken(), "cpu")


def test_cards_that_would_not_stay_hidden_get_a_warning():
    forgetful = type("Forgetful", (HigherLower,), {"redraw": Game.redraw})
    with pytest.warns(UserWarning, match="Forgetful has hidden cards but no `redraw`"):
        check_game(forgetful(), "cpu")
    exposed = type("Exposed", (Leduc,), {"private_cards": False, "kernel": None})
    with pytest.warns(UserWarning, match="set `private_cards = True`"):
        check_game(exposed(), "cpu", tables=64)
    open_cards = {"redraw": Game.redraw, **_after("deal", lambda s: s[HIDDEN].fill_(6))}
    open_cards["make_solver"] = Game.make_solver
    with warnings.catch_warnings(action="error"):
        check_game(type("Open", (HigherLower,), open_cards)(), "cpu")


def test_a_kernel_that_plays_other_rules_is_caught():
    @dataclass(frozen=True)
    class Drifted(TwentyOne):
        @property
        def constants(self):
            return TwentyOne(self.players, self.decks, "rank").constants

    with pytest.raises(VecgameError, match=r"backend=numba on cpu differs .* `payoff` after step"):
        check_game(Drifted(players=2), "cpu")


def test_the_check_refuses_bad_input():
    with pytest.raises(VecgameError, match="expected a game"):
        check_game(Blackjack)
    with pytest.raises(VecgameError, match="tables must be"):
        check_game(Blackjack(), "cpu", tables=0)
