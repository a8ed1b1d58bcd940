"""What the twenty-one picture shows."""

import io
import math
import pickle

import numpy as np
import pytest

from vecgame import TwentyOne, grade, load_policy
from vecgame.games.twenty_one.analysis.picture import HANDS, TO_BEAT, costliest
from vecgame.grading.exact import solver_for
from vecgame.models import MLP, NetworkPolicy


def sketch_of(game, name):
    return solver_for(game).sketch(load_policy(name, game), "$\\title$")


@pytest.mark.parametrize(("players", "payoff"), [(2, "share"), (3, "rank"), (3, "win")])
def test_every_cell_has_the_play_and_the_costs_add_up(players, payoff):
    game = TwentyOne(players=players, payoff=payoff)
    _, cells = sketch_of(game, "threshold:17").args
    hits = np.array([int(hand[-2:]) < 17 for hand in HANDS])
    assert np.allclose(cells.hits[1:], hits[:, None]) and np.allclose(cells.hits[0, :, 0], hits)
    assert cells.is_reached[1, 0].tolist() == [
        name == "none" or int(name[-2:]) > 16 for name in TO_BEAT
    ]
    nash_conv = grade(game, load_policy("threshold:17", game))["nash_conv"]
    assert cells.cost.sum() == pytest.approx(nash_conv)
    assert cells.cost[costliest(cells)[0]] == cells.cost.max()


def test_the_equilibrium_makes_no_mistakes():
    _, cells = sketch_of(TwentyOne(players=2), "optimal").args
    assert costliest(cells) == [] and np.allclose(cells.hits, cells.optimal_hits)
    behind, ahead = (cells.hits[1, HANDS.index("hard 19"), TO_BEAT.index(n)] for n in ("20", "18"))
    assert (behind, ahead) == (1, 0)


def test_a_networks_chance_of_winning_stands_beside_the_exact_one():
    game, network = TwentyOne(players=2, decks=0), MLP(TwentyOne(players=2), [])
    network.layers[0].weight.data.zero_(), network.layers[0].bias.data.fill_(math.log(3))
    _, cells = solver_for(game).sketch(NetworkPolicy(network), "").args
    assert np.allclose(cells.wins[cells.is_reached], 0.75)
    place = 1, HANDS.index("hard 19"), TO_BEAT.index("20")
    assert cells.optimal_wins[place] == pytest.approx(2 / 13)  # an ace or a two
    assert sketch_of(game, "random").args[1].wins is None


def test_the_sketch_is_plain_data_and_draws_as_vectors():
    pickled = pickle.dumps(sketch_of(TwentyOne(players=2), "threshold:17"))
    assert b"torch" not in pickled
    file = io.StringIO()
    pickle.loads(pickled)().savefig(file, format="svg")
    assert "<image" not in file.getvalue() and "1.  Seat " in file.getvalue()
