"""Each adapter passes its library's checker, and deals the same games as `Env`."""

import subprocess
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.toy_text import blackjack as theirs
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from pettingzoo.test import api_test, seed_test
from torchrl.envs import StepCounter, TransformedEnv, check_env_specs

from examples.higher_lower import HigherLower
from vecgame import Blackjack, Env, Holdem, TwentyOne, VecgameError, adapters, match
from vecgame.adapters import GymnasiumEnv, GymnasiumVectorEnv, PettingZooEnv, TorchRLEnv
from vecgame.core import SEAT
from vecgame.games.blackjack import kernel
from vecgame.models import Random, Threshold

V1 = GymnasiumEnv().game
SHOE = Blackjack(decks=1, cut_card=30, late_surrender=True)
one_seat = pytest.mark.parametrize("game", [V1, SHOE, HigherLower()], ids=["v1", "shoe", "outside"])
many_seats = pytest.mark.parametrize("game", [TwentyOne(), Holdem(players=3)], ids=lambda g: g.name)
any_seats = pytest.mark.parametrize("game", [SHOE, TwentyOne(), Holdem()], ids=lambda g: g.name)


@pytest.fixture
def registered(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Vecgame-v0", GymnasiumEnv, vector_entry_point=GymnasiumVectorEnv
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return spec.id


@one_seat
@pytest.mark.filterwarnings("error")
def test_gymnasium_passes_its_checker(game, registered):
    assert check_env(gymnasium.make(registered, game=game).unwrapped) is None


def test_the_default_is_a_drop_in_for_blackjack_v1(registered, monkeypatch):
    """Gymnasium's own environment is dealt our cards, and must answer as we do."""
    ours, real = gymnasium.make(registered), gymnasium.make("Blackjack-v1").unwrapped
    assert (ours.observation_space, ours.action_space) == (
        real.observation_space,
        real.action_space,
    )
    cards, rng = [], np.random.default_rng(0)
    monkeypatch.setattr(theirs, "draw_card", lambda _: cards.pop(0))
    ours.reset(seed=0)
    for _ in range(500):
        observation, done = ours.reset()[0], False
        words = ours.unwrapped._env._words[:, 0].tolist()
        held = divmod(words[kernel.CARDS], 16)
        cards[:] = words[kernel.UPCARD], words[kernel.HOLE], *held
        cards += [kernel.cards.draw_one(0, words) for _ in range(30)]
        assert observation == real.reset()[0]
        while not done:
            action = int(rng.integers(2))
            answer = ours.step(action)[:4]
            assert answer == real.step(action)[:4]
            done = answer[2]
    vector, reference = gymnasium.make_vec(registered, 3), gymnasium.make_vec("Blackjack-v1", 3)
    assert vector.observation_space == reference.observation_space
    assert vector.action_space == reference.action_space


def test_gymnasium_plays_an_illegal_action_as_stand_and_says_so():
    surrenders, stands = GymnasiumEnv(Blackjack()), GymnasiumEnv(Blackjack())
    for seed in range(20):
        observation, info = surrenders.reset(seed=seed)
        stands.reset(seed=seed)
        assert observation[-5:].tolist() == info["action_mask"].tolist()
        assert surrenders.action_masks().tolist() == info["action_mask"].tolist()
        (_, *result, info), (_, *expected, legal_info) = surrenders.step(4), stands.step(0)
        assert result == expected
        assert info["illegal_action"] and not legal_info["illegal_action"]


def test_unseeded_environments_differ():
    first, second = (GymnasiumVectorEnv(SHOE, 64).reset()[0] for _ in range(2))
    assert (first != second).any()
    envs = [PettingZooEnv(TwentyOne()) for _ in range(8)]
    assert len({e.reset() or e.last()[0]["observation"].tobytes() for e in envs}) > 1


@one_seat
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_vector_env_equals_gymnasiums_own_vectorisation(game, mode):
    tables = 6

    def table(number):
        """A single environment that is dealt the shoes of one table of the batch."""
        env = GymnasiumEnv(game)
        env.reset(seed=0)
        inner, shoes = env._env, Env(game, tables, seed=7, device="cpu")._shoes[number, None]
        inner._words.zero_()
        inner._shoes[:] = shoes
        deal = inner._engine.deal

        def skipping(s, where, own):
            before = own.clone()
            state = deal(s, where, own)
            own += (own - before) * (tables - 1)
            return state

        inner._engine.deal = skipping
        return env

    ours = GymnasiumVectorEnv(game, tables, autoreset_mode=mode)
    makers = [partial(table, number) for number in range(tables)]
    sync = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    assert ours.metadata["autoreset_mode"] is mode
    np.testing.assert_equal(ours.reset(seed=7)[0], sync.reset()[0])
    ours.action_space.seed(0)
    for _ in range(40):
        actions = ours.action_space.sample()
        (*found, info), (*expected, their_info) = ours.step(actions), sync.step(actions)
        np.testing.assert_equal(found, expected)
        np.testing.assert_equal(info["action_mask"], their_info["action_mask"])
        assert found[0] in ours.observation_space
        assert ("final_obs" in info) == ("final_obs" in their_info)
        done = found[2]
        if "final_obs" in info:
            np.testing.assert_equal(info["_final_obs"], their_info["_final_obs"])
            np.testing.assert_equal(
                info["final_obs"][done], np.stack(their_info["final_obs"][done])
            )
        if mode is AutoresetMode.DISABLED and done.any():
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": done})[0] for e in (ours, sync))
            )


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_env_works_under_gymnasiums_wrappers(mode):
    env = DictInfoToList(RecordEpisodeStatistics(GymnasiumVectorEnv(V1, 8, autoreset_mode=mode)))
    env.reset(seed=0)
    _, rewards, *_, infos = env.step(np.zeros(8, int))
    assert [info["episode"]["r"] for info in infos] == rewards.tolist()


@pytest.mark.parametrize("game", [V1, Blackjack()], ids=["v1", "casino"])
def test_an_agent_becomes_a_policy(game):
    def act(observations):
        return (observations[0] if game is V1 else observations[:, 0]) < 17

    agent, known = GymnasiumEnv(game).as_policy(act), Threshold(game, 17)
    found, expected = (match(game, p, games=2000, device="cpu") for p in (agent, known))
    assert found.seats == expected.seats


def test_gymnasium_refuses_bad_input():
    env = GymnasiumEnv()
    with pytest.raises(VecgameError, match=r"reset\(\) first"):
        env.step(0)
    env.reset(seed=0)
    for action in (2, -1, 0.5, [0, 1], None):
        with pytest.raises(VecgameError, match="from 0 to 1"):
            env.step(action)
    env.step(0)
    with pytest.raises(VecgameError, match="game is over"):
        env.step(0)
    with pytest.raises(VecgameError, match="use PettingZooEnv"):
        GymnasiumEnv(TwentyOne())
    with pytest.raises(VecgameError, match="autoreset_mode must be"):
        GymnasiumVectorEnv(autoreset_mode="later")
    with pytest.raises(VecgameError, match="seed must be a whole number"):
        GymnasiumVectorEnv(num_envs=2).reset(seed=[1, 2])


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


@any_seats
def test_torchrl_passes_its_checker(game):
    env = TorchRLEnv(game, 8, device="cpu")
    check_env_specs(env)
    check_env_specs(TransformedEnv(env, StepCounter()), break_when_any_done=False)
    rollout = env.rollout(20, break_when_any_done=False)
    assert rollout["action_mask"].gather(2, rollout["action"][..., None]).all()


@any_seats
def test_torchrl_partial_resets_play_the_games_of_env(game):
    ours = TorchRLEnv(game, 32, device="cpu")
    ours.rollout(3)
    ours.set_seed(5)
    rollout = ours.rollout(30, break_when_any_done=False)
    env = Env(game, 32, seed=5, device="cpu", autoreset=True)
    state = env.reset()
    for now in rollout.unbind(1):
        assert torch.equal(now["observation"], state.observation.long())
        assert torch.equal(now["action_mask"], state.legal) and torch.equal(now["seat"], state.seat)
        state = env.step(now["action"])
        assert torch.equal(now["next", "observation"], state.final_observation.long())
        assert torch.equal(now["next", "reward"], state.reward)
        assert torch.equal(now["next", "done"][:, 0], state.done)
    ends = rollout["next", "done"][..., 0]
    assert (ends.any(0) & ~ends.all(0)).any()


def test_torchrl_pays_a_finished_table_once():
    env = TorchRLEnv(TwentyOne(payoff="rank"), 64, device="cpu")
    env.reset()
    steps = torch.stack([env.rand_step()["next"] for _ in range(30)])
    assert steps["done"][-1].all()
    assert steps["reward"].any(2).sum(0).max() == 1
    assert env.rollout(30, break_when_all_done=True)["next", "done"][:, -1].all()


def test_torchrl_refuses_bad_input():
    env = TorchRLEnv(Blackjack(), 4, device="cpu")
    with pytest.raises(VecgameError, match=r"reset\(\) first"):
        env.rand_step()
    with pytest.raises(VecgameError, match="illegal action"):
        env.step(env.reset().set("action", torch.full((4,), 4)))
    with pytest.raises(VecgameError, match="4 integers"):
        env.step(env.reset().set("action", torch.zeros(4, 5)))


@pytest.mark.parametrize("name", adapters.__all__)
def test_a_missing_library_is_named(name, monkeypatch):
    library = adapters._LIBRARIES[name]
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"{name} needs {library}: pip install {library}"):
        getattr(adapters, name)


def test_importing_the_adapters_imports_no_library():
    script = "import sys, vecgame.adapters as a; print(set(a._LIBRARIES.values()) & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
