"""`PettingZooEnv` passes its library's checkers, and deals the same games as `Env`."""

import pytest
from pettingzoo.test import api_test, seed_test

from vecgame import Blackjack, Env, Holdem, Kuhn, Leduc, TwentyOne, VecgameError
from vecgame.adapters import PettingZooEnv
from vecgame.core import SEAT
from vecgame.models import Random

many_seats = pytest.mark.parametrize(
    "game", [TwentyOne(), Holdem(players=3), Kuhn(), Leduc()], ids=lambda g: g.name
)


@many_seats
@pytest.mark.filterwarnings("ignore:.*render")
def test_pettingzoo_passes_its_checkers(game, capsys):
    api_test(PettingZooEnv(game), num_cycles=200)
    seed_test(lambda: PettingZooEnv(game), num_cycles=50)
    assert "Passed API test" in capsys.readouterr().out


@many_seats
def test_pettingzoo_plays_the_games_of_env(game):
    zoo, env = PettingZooEnv(game), Env(game, 1, device="cpu")
    for seed in range(10):
        zoo.reset(seed=seed)
        state, rewards = env.reset(seed=seed), {}
        for agent in zoo.agent_iter():
            seen, rewards[agent], over, *_ = zoo.last()
            assert over == state.done
            if over:
                zoo.step(None)
                continue
            assert agent == f"player_{int(state.seat)}"
            assert seen["observation"].tolist() == state.observation[0].tolist()
            assert [a for a in zoo.agents if zoo.observe(a)["action_mask"].any()] == [agent]
            action = env.act(Random())
            state = env.step(action)
            zoo.step(int(action))
        assert [rewards[a] for a in zoo.possible_agents] == pytest.approx(state.reward[0].tolist())


def test_a_waiting_player_sees_none_of_the_actors_cards():
    zoo = PettingZooEnv(Holdem(players=3))
    for seed in range(10):
        zoo.reset(seed=seed)
        actor, words = zoo.agent_selection, zoo._env._words
        zoo.step(Holdem.actions.index("call"))
        seen, to_act = zoo.observe(actor)["observation"], words[SEAT].clone()
        words[SEAT] = zoo.possible_agents.index(actor)
        zoo.game.redraw(words)
        words[SEAT] = to_act
        assert zoo.observe(actor)["observation"].tolist() == seen.tolist()


def test_pettingzoo_refuses_bad_input_and_goes_on():
    zoo = PettingZooEnv(Holdem(players=2))
    with pytest.raises(VecgameError, match="call reset"):
        zoo.step(0)
    zoo.reset(seed=0)
    zoo.step(len(Holdem.actions) - 1)
    agent = zoo.agent_selection
    with pytest.raises(VecgameError, match="illegal action"):
        zoo.step(len(Holdem.actions) - 1)
    with pytest.raises(VecgameError, match="not one of the actions"):
        zoo.step(None)
    assert zoo.agent_selection == agent
    zoo.step(0)
    assert zoo.rewards[agent] == -1


def test_unseeded_environments_differ():
    envs = [PettingZooEnv(TwentyOne()) for _ in range(8)]
    assert len({e.reset() or e.last()[0]["observation"].tobytes() for e in envs}) > 1


def test_pettingzoo_warns_of_options():
    zoo = PettingZooEnv(Blackjack())
    zoo.reset(options={})
    with pytest.warns(UserWarning, match="ignores"):
        zoo.reset(options={"hand": [10, 6], "upcard": 10})
