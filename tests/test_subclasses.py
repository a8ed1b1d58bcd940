"""A subclass of a game is never played or graded by rules that it has overridden."""

from dataclasses import dataclass

import pytest

import vecgame
from vecgame import Blackjack, BlackjackShoe, Holdem, Kuhn, TwentyOne, VecgameError
from vecgame.models import Random

pytestmark = pytest.mark.filterwarnings("ignore:.*overrides")


def reversed_rewards(parent):
    return type("Losing", (parent,), {"payoffs": lambda self, s: -parent.payoffs(self, s)})


@pytest.mark.parametrize("parent", [TwentyOne, Blackjack, BlackjackShoe, Kuhn, Holdem])
def test_its_own_payoffs_count_on_the_default_backend(parent):
    with pytest.warns(UserWarning, match="Losing overrides payoffs.*without its parent's kernel"):
        game = reversed_rewards(parent)()
    usual = vecgame.match(parent(), Random(), games=120, device="cpu", backend="torch")
    found = vecgame.match(game, Random(), games=120, device="cpu")
    assert [seat.mean for seat in found.seats] == [-seat.mean for seat in usual.seats]
    assert any(seat.mean for seat in found.seats)


def test_it_loses_a_solver_that_states_the_rules_again_and_keeps_one_that_plays_them():
    class Doubled:
        def payoffs(self, s):
            return 2 * super().payoffs(s)

    class Mixed(Doubled, TwentyOne):
        pass

    for game in reversed_rewards(Blackjack)(), Mixed(players=2):
        with (
            pytest.warns(UserWarning, match="solver of the parent class is not used"),
            pytest.raises(VecgameError, match=r"no exact solver.*overrides payoffs"),
        ):
            vecgame.grade(game, Random())
    assert vecgame.grade(reversed_rewards(Kuhn)(), Random())["value"] == pytest.approx(
        [-1 / 8, 1 / 8]
    )


def test_it_trains_on_its_own_rules(cli):
    run = vecgame.train("games=6e4", "grades=1", "out=run", game=reversed_rewards(TwentyOne)(2))
    assert "nash_conv" not in run.metrics[-1]
    assert run.ask(hands=[[10, 10], [9, 9]], seat=0) == "hit"  # to bust is now the best


def test_counting_refuses_it():
    game = reversed_rewards(Blackjack)(cut_card=234)
    for work in vecgame.count, vecgame.derive_indices, vecgame.removal_effects:
        with pytest.raises(VecgameError, match="built-in rules, but Losing overrides payoffs"):
            work(game)


def test_a_rule_that_would_not_be_played_is_refused():
    def with_constants(game):
        return Blackjack(cut_card=234).constants._replace(natural_pays=4)

    generous = type("Generous", (Blackjack,), {"constants": property(with_constants)})
    with pytest.raises(VecgameError, match="Generous overrides constants"):
        vecgame.count(generous(cut_card=234))
    with pytest.raises(VecgameError, match=r"overrides dealer_draws.*`plain`"):
        type("Timid", (BlackjackShoe,), {"dealer_draws": lambda self, hand: hand < 0})()


@pytest.mark.filterwarnings("error")
def test_new_defaults_names_and_methods_cost_nothing_and_a_subclass_may_vouch_for_both():
    @dataclass(frozen=True)
    class HeadsUp(TwentyOne):
        players: int = 2
        name, baselines = "heads_up", ("random",)

        def describe(self):
            return self.name

    class Vouching(HeadsUp):
        kernel, make_solver = TwentyOne.kernel, TwentyOne.make_solver

        def deal(self, s):
            super().deal(s)

    expected = vecgame.grade(TwentyOne(2, 0), Random())
    for game in HeadsUp(decks=0), Vouching(decks=0):
        assert game.kernel is TwentyOne.kernel and vecgame.grade(game, Random()) == expected
