"""Hold'em against outside references: published counts of hands, and PokerKit."""

import itertools
from collections import Counter

import numba
import numpy as np
import pytest
import torch
from pokerkit import HandHistory, StandardHighHand

from vecgame import Env, Holdem, VecgameError
from vecgame.chance import Stream
from vecgame.core import COUNTER, LEGAL, SEAT
from vecgame.engines import open_engine
from vecgame.games.holdem import hands
from vecgame.games.holdem import kernel as k
from vecgame.games.holdem.hands import Draw, Made
from vecgame.games.holdem.rules import SUMMARY, as_sets

NAMES = [rank + suit for rank in "23456789TJQKA" for suit in "cdhs"]

# The well-known frequencies of seven-card hands, from a high card up to a straight flush.
FREQUENCIES = [
    *(23_294_460, 58_627_800, 31_433_400, 6_461_620, 6_180_020),
    *(4_047_644, 3_473_184, 224_848, 41_584),
]


def cards(text):
    return sum(k.as_set(NAMES.index(name)) for name in text.split())


def play(game, tables, seed=0, backend="torch"):
    """Random hands that reach every street: the words after each step, actions and last state."""
    engine, generator = open_engine(game, "cpu", backend), torch.Generator().manual_seed(seed)
    s, state = engine.start(engine.counters(seed, Stream.CARDS, 0, tables))
    weights = torch.tensor([3, 10, 2, 1, 1, 0.2]) * torch.rand(tables, 6, generator=generator)
    words, actions = [s.clone()], []
    while not state.done.all():
        action = (weights * state.legal + state.done[:, None]).multinomial(1, generator=generator)
        actions.append(action[:, 0].masked_fill(state.done, -1))
        state = engine.step(s, action[:, 0])
        words.append(s.clone())
    engine.check()
    return torch.stack(words), torch.stack(actions, 1), state


def undealt(game, table, seed=0):
    counter = open_engine(game, "cpu", "torch").counters(seed, Stream.CARDS, table, 1)
    return [int(counter), *[0] * (game.words - 1)]


def all_cards(game, s):
    """`[card, table]`: the seats' high cards, their low cards, then the board."""
    words = (k.HIGH_CARD, game.players), (k.LOW_CARD, game.players), (k.BOARD, 5)
    return torch.stack([k.byte(s[word], i) for word, count in words for i in range(count)])


@pytest.mark.slow
def test_every_seven_card_hand_falls_in_the_right_category():
    @numba.njit
    def tally(seen):
        for a in range(52):
            for b in range(a):
                for c in range(b):
                    three = k.as_set(a) | k.as_set(b) | k.as_set(c)
                    for d in range(c):
                        for e in range(d):
                            five = three | k.as_set(d) | k.as_set(e)
                            for f in range(e):
                                for g in range(f):
                                    value = hands.strength(five | k.as_set(f) | k.as_set(g))
                                    seen[value >> hands.CATEGORY_SHIFT] += 1

    seen = np.zeros(9, np.int64)
    tally(seen)
    assert seen.tolist() == FREQUENCIES


def test_hands_are_ordered_as_pokerkit_orders_them():
    # Short decks make ties and the rare categories common.
    decks = range(52), range(32, 52), [*range(20), *range(48, 52)], range(0, 52, 2), range(0, 52, 4)
    generator = np.random.default_rng(0)
    drawn = np.array([generator.permutation(deck)[:7] for deck in decks for _ in range(400)])
    ours = hands.strength(as_sets(torch.from_numpy(drawn)).sum(1))
    texts = ("".join(NAMES[card] for card in hand) for hand in drawn)
    theirs = torch.tensor([StandardHighHand.from_game(text).entry.index for text in texts])
    assert torch.equal((ours[:, None] - ours).sign(), (theirs[:, None] - theirs).sign())
    assert len((ours >> hands.CATEGORY_SHIFT).unique()) == 9


@pytest.mark.parametrize(
    ("hand", "expected"),
    {
        "As Ah": 20,
        "As Ks": 12,
        "As Kh": 10,
        "Ts Th": 10,
        "7h 5h": 6,
        "2s 2h": 5,
        "Ks 9h": 4,
    }.items(),
)
def test_points_follow_the_chen_formula(hand, expected):
    assert hands.points(*map(NAMES.index, hand.split())) == expected


@pytest.mark.parametrize(
    ("hole", "board", "made", "draw"),
    [
        ("8c 3d", "Kh Ks 2d", Made.NOTHING, Draw.NONE),
        ("8c 2d", "5h 6s 7d 8h 9c", Made.MIDDLE_PAIR, Draw.NONE),
        ("Ac 3d", "Kh 4s 2d", Made.HIGH_CARDS, Draw.GUTSHOT),
        ("Qh Jh", "Th 9h 2d", Made.HIGH_CARDS, Draw.FLUSH_AND_OPEN_ENDED),
        ("2c 2d", "9h 8h 7h 6h", Made.LOW_PAIR, Draw.NONE),
        ("Jc Jd", "Kh 9s 2d", Made.MIDDLE_PAIR, Draw.NONE),
        ("Kc 5d", "Kh 9d 2d 3d", Made.TOP_PAIR, Draw.FLUSH),
        ("Kc Jd", "Kh 9s 2d", Made.TOP_PAIR_HIGH_KICKER, Draw.NONE),
        ("Ac Ad", "Kh 9s 9d", Made.OVERPAIR, Draw.NONE),
        ("9c 2c", "Kh 9s 2d", Made.TWO_PAIR, Draw.NONE),
        ("9c 3c", "Kh 9s 9d", Made.TRIPS, Draw.NONE),
        ("2c 2h", "Kh 9s 2d", Made.SET, Draw.NONE),
        ("Ac 2h", "3h 4h 5h", Made.STRAIGHT, Draw.FLUSH),
        ("Ac 2h", "3h 4h 9h Kh", Made.FLUSH, Draw.NONE),
        ("Qh 2h", "3h 4h 9h", Made.HIGH_FLUSH, Draw.NONE),
        ("2c 2h", "9h 9s 9d", Made.FULL_HOUSE, Draw.NONE),
        ("9c 2h", "9h 9s 9d", Made.QUADS, Draw.NONE),
        ("Ah 2h", "3h 4h 5h", Made.QUADS, Draw.NONE),
    ],
)
def test_made_hands_and_draws_count_only_what_the_hole_cards_add(hole, board, made, draw):
    assert hands.made(cards(hole), cards(board)) == made
    assert hands.draw(cards(hole), cards(board)) == draw


def test_board_texture_agrees_with_counting():
    straights = [{(low + i) % 13 for i in range(5)} for low in range(-1, 9)]
    generator = np.random.default_rng(0)
    for size in [3, 4, 5] * 1000:
        board = generator.permutation(52)[:size].tolist()
        ranks = {card >> 2 for card in board}
        suited = min(max(Counter(card & 3 for card in board).values()) - 1, 3)
        connected = min(max(max(len(ranks & straight) for straight in straights) - 2, 0), 2)
        expected = suited | connected << 2 | min(size - len(ranks), 2) << 4
        assert hands.texture(sum(map(k.as_set, board))) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("players", "stack"), [(2, 1000), (3, 1000), (4, 5000), (5, 1000), (6, 1000), (6, 35), (2, 20)]
)
def test_pokerkit_replays_random_hands_to_the_same_stacks(players, stack, tmp_path):
    game, tables = Holdem(players, stack), 300
    _, actions, state = play(game, tables, seed=players)
    assert not state.payoff.sum(1).any()
    narrator = game.make_narrator()
    records = [
        narrator.record(undealt(game, table, players), row[row >= 0].tolist()) | {"shoe": table}
        for table, row in enumerate(actions)
    ]
    with narrator.write(records, tmp_path).open("rb") as file:
        histories = list(HandHistory.load_all(file))
    assert [history.user_defined_fields["_shoe"] for history in histories] == list(range(tables))
    for history, payoff in zip(histories, state.payoff, strict=True):
        steps = list(history.state_actions)
        last = steps[-1][0]
        # PokerKit quietly adds a missing check or fold, so count the decisions too.
        kinds = Counter(type(operation).__name__ for operation in last.operations)
        decisions = kinds["Folding"] + kinds["CheckingOrCalling"]
        decisions += kinds["CompletionBettingOrRaisingTo"]
        assert decisions == sum(line.split()[1] in ("f", "cc", "cbr") for line in history.actions)
        assert not last.status
        assert last.stacks == history.finishing_stacks == (payoff + stack).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 6])
def test_legal_actions_and_raise_sizes_are_those_of_pokerkit(players):
    game = Holdem(players)
    words, actions, _ = play(game, 100)
    for table, row in enumerate(actions):
        record = game.make_narrator().record(undealt(game, table), row[row >= 0].tolist())
        steps = iter(words[:, :, table].tolist())
        for state, line in HandHistory(**record).state_actions:
            if line is None or state.actor_index is None:
                continue
            s = next(steps)
            assert s[SEAT] == state.actor_index
            assert bool(s[LEGAL] >> k.FOLD & 1) == (state.checking_or_calling_amount > 0)
            assert bool(s[LEGAL] >> k.ALL_IN & 1) == state.can_complete_bet_or_raise_to()
            if state.can_complete_bet_or_raise_to():
                pot = state.total_pot_amount + state.checking_or_calling_amount
                sizes = {
                    k.MIN_RAISE: state.min_completion_betting_or_raising_to_amount,
                    k.HALF_POT: max(state.bets) + pot // 2,
                    k.FULL_POT: max(state.bets) + pot,
                }
                for action, to in sizes.items():
                    allowed = to < state.max_completion_betting_or_raising_to_amount
                    assert bool(s[LEGAL] >> action & 1) == allowed
                    if allowed:
                        k.step(game.constants, after := list(s), action)
                        assert after[k.STAKE] - s[k.STAKE] == to - max(state.bets)
        assert next(steps)[LEGAL] == 0


def test_every_pot_is_split_to_the_chip():
    rules = Holdem().constants
    for winners, pot in itertools.product(range(1, 7), [*range(60), *range(29_940, 30_001)]):
        s = [0] * k.WORDS
        s[k.LIVE], s[k.POT] = (1 << winners) - 1, pot
        shares = [k.payoff(rules, s, seat) for seat in range(winners)]
        assert shares == [pot // winners + pot % winners] + [pot // winners] * (winners - 1)


@pytest.mark.slow
@pytest.mark.parametrize(("players", "stack"), [(2, 5000), (3, 20), (5, 137), (6, 1000)])
def test_tensors_and_kernel_agree_word_for_word(players, stack):
    game = Holdem(players, stack, shows_betting=players in (2, 5))
    words, _, state = play(game, 2000)
    kernel_words, _, kernel_state = play(game, 2000, backend="numba")
    assert torch.equal(words, kernel_words)
    assert torch.equal(state.payoff, kernel_state.payoff)
    s = words.transpose(0, 1).flatten(1)
    seen = game.observe(s)
    engine = open_engine(game, "cpu", "numba")
    assert torch.equal(seen, engine.look(engine.select(s, slice(None))).observation.long())
    assert ((seen >= 0) & (seen < torch.tensor(game.observation_sizes))).all()


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 6])
def test_the_betting_that_is_shown_is_each_streets_latest_moves(players):
    game, plain = Holdem(players, shows_betting=True), Holdem(players)
    words, actions, state = play(game, 300)
    plain_state = play(plain, 300)[2]
    assert torch.equal(state.payoff, plain_state.payoff)
    before, moves = state.observation.tensor_split([len(plain.fields)], 1)
    assert torch.equal(before, plain_state.observation)
    moves, streets = moves.unflatten(1, (4, -1)), words[:-1, k.STREET].T
    for table, street in itertools.product(range(300), range(4)):
        made = actions[table][(streets[table] == street) & (actions[table] >= 0)].flip(0) + 1
        shown = moves[table, street].tolist()
        assert shown == (made.tolist() + [0] * len(shown))[: len(shown)]


def uniform(values, among):
    """Whether `values` pass a chi-square test, within five standard deviations."""
    counts, expected, freedom = values.bincount(minlength=52), len(values) / among, among - 1
    statistic = ((counts[counts > 0] - expected) ** 2 / expected).sum()
    return (counts > 0).sum() == among and abs(statistic - freedom) < 5 * (2 * freedom) ** 0.5


def test_the_deal_is_uniform_and_never_repeats_a_card():
    game = Holdem()
    env = Env(game, 50_000, device="cpu")
    env.reset()
    dealt = all_cards(game, env._words)
    assert (dealt.sort(0).values.diff(dim=0) > 0).all()
    assert all(uniform(dealt[seat] * 52 + dealt[6 + seat], 1326) for seat in range(6))
    assert all(uniform(card, 52) for card in dealt[12:])
    assert uniform(dealt[12] * 52 + dealt[16], 52 * 51)


@pytest.mark.parametrize("players", [2, 6])
def test_a_redraw_keeps_what_the_seat_sees_and_forgets_the_rest(players):
    game = Holdem(players)
    s = play(game, 200)[0].transpose(0, 1).flatten(1)
    s = s[:, s[LEGAL] != 0]
    assert len(s[k.STREET].unique()) == 4

    def redrawn(words, start):
        words = words.clone()
        words[COUNTER] = start + 100 * torch.arange(words.shape[1])
        expected = words[:, ::20].T.tolist()
        game.redraw(words)
        for table in expected:
            k.redraw(game.constants, table)
        assert words[:, ::20].T.tolist() == expected
        return words

    other = redrawn(s, 10**9)
    assert torch.equal(game.observe(other), game.observe(s))
    assert (other[k.HIGH_CARD] != s[k.HIGH_CARD]).float().mean() > 0.9
    assert (all_cards(game, other).sort(0).values.diff(dim=0) > 0).all()
    assert torch.equal(redrawn(other, 0), redrawn(s, 0))


def test_a_redraw_is_uniform_over_the_unseen_cards():
    game = Holdem(2)
    s = play(game, 50)[0].transpose(0, 1).flatten(1)
    s = s[:, (s[k.STREET] == k.FLOP) & (s[SEAT] == 0)][:, :1].repeat(1, 30_000)
    s[COUNTER] = 100 * torch.arange(30_000)
    game.redraw(s)
    dealt = all_cards(game, s)
    assert uniform(dealt[1] * 52 + dealt[3], 47 * 46 // 2)
    assert uniform(dealt[7] * 52 + dealt[8], 47 * 46)


@pytest.mark.parametrize(
    ("players", "positions"), [(2, [0, 4]), (3, [0, 5, 4]), (6, [3, 2, 1, 0, 5, 4])]
)
def test_positions_in_the_order_of_play(players, positions):
    env = Env(Holdem(players), 1, device="cpu")
    states = [env.reset(), *(env.step(torch.tensor([k.CALL])) for _ in range(players - 1))]
    field = list(SUMMARY).index("position")
    assert [int(state.observation[0, field]) for state in states] == positions


def test_a_person_sees_other_cards_only_at_a_showdown():
    game = Holdem(3)
    narrator, words = game.make_narrator(), undealt(game, 0)
    actions = [k.FOLD, k.CALL, k.CALL, k.ALL_IN, k.CALL]
    lines = narrator.record(words, actions)["actions"]
    dealt = "".join(line.split()[-1] for line in lines if line.startswith("d "))
    names = [dealt[i : i + 2] for i in range(0, len(dealt), 2)]

    def shown(steps):
        text = narrator.show(words, actions[:steps], 0).replace(":", " ").split()
        return [name for name in names if name in text]

    assert shown(1) == names[:2]
    assert shown(3) == names[:2] + names[6:9]
    assert shown(5) == names[:4] + names[6:]
    assert "call 5, min_raise 15, half_pot 15, pot 25, all_in 995" in narrator.show(words, [0], 0)


@pytest.mark.parametrize(
    "rules", [{"players": 1}, {"players": 7}, {"stack": 10}, {"stack": 5001}, {"stack": 99.5}]
)
def test_bad_rules_are_refused(rules):
    with pytest.raises(VecgameError, match=f"game.{next(iter(rules))} must be"):
        Holdem(**rules)
