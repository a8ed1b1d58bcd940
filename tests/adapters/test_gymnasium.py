"""The Gymnasium environments pass its checker, and behave as its own do."""

import pickle
import random
from collections import Counter
from functools import partial
from multiprocessing.reduction import ForkingPickler

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.toy_text import blackjack as theirs
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from examples.higher_lower import HigherLower
from vecgame import Blackjack, Env, TwentyOne, VecgameError, View, grade, match
from vecgame.adapters import GymnasiumEnv, GymnasiumVectorEnv, agents
from vecgame.chance import Stream, shoe_starts
from vecgame.core import COUNTER, CUT
from vecgame.games import cards as shoe
from vecgame.games.blackjack import kernel
from vecgame.models import Random, Threshold

V1 = GymnasiumEnv().game
SHOE = Blackjack(decks=1, cut_card=30, late_surrender=True)
one_seat = pytest.mark.parametrize("game", [V1, SHOE, HigherLower()], ids=["v1", "shoe", "outside"])


@pytest.fixture
def short_probe(monkeypatch):
    """An agent is probed for sampling only the minimum number of times."""
    monkeypatch.setattr(agents, "_MAX_SECONDS", 0)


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
        words = ours.unwrapped._env.words[:, 0].tolist()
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


@pytest.mark.slow
@one_seat
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_vector_env_equals_gymnasiums_own_vectorisation(game, mode):
    tables = 6

    def table(number):
        """A single environment that is dealt the shoes of one table of the batch."""
        env = GymnasiumEnv(game)
        env.reset(seed=0)
        inner, shoes = env._env, shoe_starts(7, Stream.CARDS, number)
        inner.words.zero_()
        inner._shoes[:] = shoes
        deal = inner.engine.deal

        def skipping(s, where, own):
            before = own.clone()
            state = deal(s, where, own)
            own += (own - before) * (tables - 1)
            return state

        inner.engine.deal = skipping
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
def test_an_agent_becomes_a_policy(game, short_probe):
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
        GymnasiumVectorEnv(num_envs=2).reset(seed=[1, 2.5])


@pytest.fixture
def registered(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Vecgame-v0", GymnasiumEnv, vector_entry_point=GymnasiumVectorEnv
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return spec.id


@pytest.mark.slow
@pytest.mark.parametrize("most_steps", [None, 1])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_list_of_seeds_deals_as_gymnasiums_own_vectorisation(registered, mode, most_steps):
    usual = {"game": SHOE, "render_mode": None, "max_episode_steps": most_steps}
    ours = gymnasium.make_vec(registered, 4, autoreset_mode=mode, **usual)
    sync = gymnasium.make_vec(registered, 4, "sync", {"autoreset_mode": mode}, **usual)
    assert ours.autoreset_mode is sync.autoreset_mode is mode and ours.render_mode is None
    ours.action_space.seed(0)
    some = np.array([True, False, True, False])
    for seeds, options in [
        ([5, 0, 5, 2**62], {}),
        ([None, 3, None, 4], {}),
        ([8, 9, None, None], {"reset_mask": some}),
        (None, {"hand": [8, 8], "upcard": 6}),
    ]:
        first = (env.reset(seed=seeds, options={**options})[0] for env in (ours, sync))
        np.testing.assert_equal(*first)
        for _ in range(25):
            actions = ours.action_space.sample()
            (*found, info), (*expected, their_info) = ours.step(actions), sync.step(actions)
            np.testing.assert_equal(found, expected)
            done = found[2] | found[3]
            if "final_obs" in their_info:
                final = np.stack(their_info["final_obs"][done])
                np.testing.assert_equal(info["final_obs"][done], final)
            if mode is AutoresetMode.DISABLED and done.any():
                for env in (ours, sync):
                    env.reset(options={"reset_mask": done})


def test_one_seed_keeps_the_games_of_env_after_a_list():
    ours = GymnasiumVectorEnv(SHOE, 8, autoreset_mode="SameStep")
    ours.reset(seed=[1, *[None] * 7])
    env = Env(SHOE, 8, seed=3, device="cpu", autoreset=True)
    seen, state = ours.reset(seed=3)[0], env.reset()
    for _ in range(30):
        assert seen[:, :5].tolist() == state.observation.tolist()
        seen, state = ours.step(np.zeros(8, int))[0], env.step(torch.zeros(8, dtype=torch.int64))


@pytest.mark.parametrize("game", [V1, SHOE], ids=["v1", "shoe"])
def test_the_usual_vector_wrappers_agree_with_gymnasiums_own_vectorisation(registered, game):
    def played(how):
        env = wrappers.FlattenObservation(gymnasium.make_vec(registered, 3, how, game=game))
        env = wrappers.NormalizeObservation(wrappers.DtypeObservation(env, np.float32))
        env = wrappers.ClipReward(wrappers.NormalizeReward(RecordEpisodeStatistics(env)), -1, 1)
        env.reset(seed=[1, 2, 3])
        return [env.step(np.ones(3, int))[:4] for _ in range(10)], env.close()

    np.testing.assert_equal(played("vector_entry_point"), played("sync"))


def test_an_environment_sent_to_another_process_is_a_copy():
    env = GymnasiumVectorEnv(SHOE, 8)
    env.reset(seed=0)
    sent = pickle.loads(ForkingPickler.dumps(env))
    np.testing.assert_equal(sent.reset()[0], env.reset()[0])


@pytest.mark.parametrize(
    ("hand", "upcard", "expected"),
    [
        ([10, 6], 10, (16, 10, 0)),
        (("A", "6"), "A", (17, 1, 1)),
        (np.array([2, 3, 9]), 5, (14, 5, 0)),
    ],
)
def test_a_reset_starts_from_a_given_hand(hand, upcard, expected):
    assert GymnasiumEnv().reset(options={"hand": hand, "upcard": upcard})[0] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "game", [SHOE, Blackjack(player_21_wins=True, dealer_peek=False), Blackjack(decks=0)]
)
def test_a_given_hand_is_dealt_as_chance_would_have_dealt_it(game):
    env = Env(game, 300, device="cpu")
    env.reset()
    rest = [word for word in range(game.words) if word not in (COUNTER, CUT, shoe.NEXT)]
    compared = 0
    for words in env._words.T:
        given = env._engine.shuffled(torch.arange(64) * 100)
        game.deal_hand(given, divmod(int(words[kernel.CARDS]), 16), int(words[kernel.UPCARD]))
        for same in given.T[given[kernel.HOLE] == words[kernel.HOLE]][:1]:
            assert same[rest].tolist() == words[rest].tolist()
            assert same[CUT] - same[COUNTER] == words[CUT] - words[COUNTER]
            compared += 1
    assert compared > 250


@pytest.mark.parametrize(
    ("hand", "upcard", "gone"),
    [
        ([5, 5], 5, {5: 3}),
        ([2, 2, 2], "A", {2: 3, 1: 1, 10: 16}),
        ([2, 3, 3], 10, {2: 1, 3: 2, 10: 1, 1: 4}),
    ],
)
def test_the_hole_card_of_a_given_hand_is_fair_and_seeded(hand, upcard, gone):
    """After a hit, the hole card cannot be one that would have ended the round at the peek."""
    env, holes = GymnasiumVectorEnv(SHOE, 20_000), []
    for seed in (0, 0, 1):
        env.reset(seed=seed, options={"hand": hand, "upcard": upcard})
        holes.append(env._env.words[kernel.HOLE].tolist())
    assert holes[0] == holes[1] != holes[2]
    left = Counter({**dict.fromkeys(range(1, 10), 4), 10: 16}) - Counter(gone)
    found = {card: count / 20_000 for card, count in Counter(holes[0]).items()}
    assert found == pytest.approx({c: n / left.total() for c, n in left.items()}, abs=0.012)


@pytest.mark.parametrize(
    ("game", "options", "cause"),
    [
        (V1, {"hands": [10, 6]}, "no option 'hands'. Did you mean 'hand'"),
        (V1, [10, 6], "must be a dictionary"),
        (V1, {"hand": [10, 6]}, "give both"),
        (V1, {"upcard": 6}, "give both"),
        (V1, {"hand": "A6", "upcard": 6}, "list of cards"),
        (V1, {"hand": [10], "upcard": 6}, "not a live hand"),
        (V1, {"hand": [10, 10, 2], "upcard": 6}, "not a live hand"),
        (V1, {"hand": [10, 6], "upcard": 12}, "not a card"),
        (SHOE, {"hand": [2, 2, 2, 2], "upcard": 2}, "5 cards of 2, but the shoe has 4"),
        (HigherLower(), {"hand": [10, 6], "upcard": 6}, "are for blackjack"),
    ],
)
@pytest.mark.parametrize("kind", [GymnasiumEnv, partial(GymnasiumVectorEnv, num_envs=8)])
def test_bad_options_are_refused_and_change_nothing(kind, game, options, cause):
    env, untouched = kind(game), kind(game)
    env.reset(seed=0), untouched.reset(seed=0)
    with pytest.raises(VecgameError, match=cause):
        env.reset(seed=1, options=options)
    np.testing.assert_equal(env.reset(), untouched.reset())


def test_the_vector_env_refuses_bad_input():
    env = GymnasiumVectorEnv(num_envs=2)
    with pytest.raises(VecgameError, match="expected 2 seeds"):
        env.reset(seed=[1])
    with pytest.raises(VecgameError, match="reset_mask must hold 2"):
        env.reset(options={"reset_mask": [True]})
    with pytest.raises(VecgameError, match="first reset"):
        env.reset(options={"reset_mask": [True, False]})
    with pytest.raises(VecgameError, match="no render_mode"):
        GymnasiumVectorEnv(render_mode="human")


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_an_agent_may_give_probabilities_and_illegal_ones_stand(kind):
    def policy(chances):
        return GymnasiumEnv(game).as_policy(lambda seen: kind([chances] * len(seen)))

    game = Blackjack()
    view = View(torch.zeros(1, 5, dtype=torch.int16), torch.tensor([[1, 1, 1, 0, 0]]).bool())
    assert policy([0.125, 0.25, 0.125, 0.25, 0.25])(view).tolist() == [[0.625, 0.25, 0.125, 0, 0]]
    for chances, cause in [([1.0] * 5, "sum to 1"), ([np.nan] * 5, "NaN"), ([0.5] * 2, "shape")]:
        with pytest.raises(VecgameError, match=cause):
            policy(chances)(view)


def test_an_agent_that_tosses_a_coin_is_graded_as_random_play(short_probe):
    coin = GymnasiumEnv().as_policy(lambda seen: np.full((len(seen[0]), 2), 0.5))
    assert grade(V1, coin)["regret"] == pytest.approx(grade(V1, Random())["regret"])


@pytest.mark.parametrize(
    "explores",
    [
        lambda rng, n: rng.random(n) < 0.5,
        lambda rng, n: rng.random(n) < 1e-4,
        lambda rng, n: rng.random() < 0.01,
    ],
    ids=["often", "in few rows", "in few calls"],
)
def test_an_agent_that_samples_is_refused(explores):
    rng = np.random.default_rng(0)
    policy = GymnasiumEnv().as_policy(lambda seen: (seen[0] < 17) ^ explores(rng, len(seen[0])))
    with pytest.raises(VecgameError, match=r"does not repeat.*samples"):
        grade(V1, policy)


@pytest.mark.slow
@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(()).item()])
def test_an_agent_that_samples_too_rarely_to_be_caught_is_warned_of(draw, short_probe):
    policy = GymnasiumEnv().as_policy(lambda seen: (seen[0] < 17) ^ (draw() < -1))
    with pytest.warns(UserWarning, match="draws random numbers"):
        grade(V1, policy)
