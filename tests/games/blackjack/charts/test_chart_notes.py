"""What stands around a chart's grids is read, harmless or refused, and grids face the right way."""

import re

import pytest
from places import REFERENCE

from vecgame import Chart, VecgameError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXT = (REFERENCE / "chart_6d_s17_das.csv").read_text()
HEADER, *LINES = TEXT.splitlines()
CARDS = HEADER.split(",")[1:]
SURRENDERING = TEXT.replace("15,S,S,S,S,S,H,H,H,H", "15,S,S,S,S,S,H,H,H,Rh").replace(
    "16,S,S,S,S,S,H,H,H,H,H", "16,S,S,S,S,S,H,H,Rh,Rh,Rh"
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "mine.csv").write_text(text)
        return Chart.read(tmp_path / "mine.csv")

    return read


def spelled(text=TEXT, **codes):
    return re.sub(r"(?<=,)\w+", lambda found: codes.get(found[0], found[0]), text)


def grid(kind, text=TEXT, turned=False):
    rows = [line.split()[1].split(",") for line in text.splitlines() if line.startswith(kind)]
    lines = [["", *CARDS], *rows]
    return [kind, *map(",".join, zip(*lines, strict=True) if turned else lines)]


def stacked(*grids):
    return "".join(f"{line}\n" for each in grids for line in each)


def listed(column):
    lines = [f"hand,dealer,action,{column}"]
    for row, *codes in (line.split(",") for line in SURRENDERING.splitlines()[1:]):
        for card, code in zip(CARDS, codes, strict=True):
            lines.append(f"{row},{card},{code.replace('Rh', 'H')},{int(code == 'Rh')}")
    return "\n".join(lines)


def beside_16(note, title=""):
    return re.sub("(hard 16.*)", rf"\1,{note}", TEXT.replace(",A\n", f",A,{title}\n", 1))


def two_by_two():
    left = [*grid("hard"), "Surrender", HEADER, "16,,,,,,,,R,R,R", "15,,,,,,,,,R,"]
    right = grid("soft") + grid("pair")
    pairs = zip(left, right, strict=True)
    return "\n".join(one + "," * (12 - one.count(",")) + other for one, other in pairs)


TOTALS = stacked(grid("hard"), grid("soft"))
GRIDS = TOTALS + stacked(grid("pair"))
SURRENDERS = [
    "Surrender,16,9,10,A\nSurrender,15,10",
    "Surrender: 16 vs 9-A; 15 vs 10",
    "Surrender\n16: 9 10 A\n15: 10",
    "Surrender\n16v9\n16v10\n16vA\n15v10",
    "Surrender hard 16 when the dealer shows 9, 10 or A\nSurrender 15 against a ten",
    "Surrender\nhand,dealer,action\n16,9,R\n16,10,R\n16,A,R\n15,10,R",
    "Surrender\n,10\n15,X\n16,X\nSurrender 16 vs 9 and A",
    "Early surrender\n,9,10,A\n16,Y,Y,Y\n15,N,Y,N",
    "Give up\n,9,10,A\n16,X,X,X\n15,,X,",
]


@pytest.mark.parametrize(
    "text",
    [
        *(GRIDS + each for each in SURRENDERS),
        listed("surrender"),
        two_by_two(),
        spelled(SURRENDERING, Rh="S", S="ST") + "Key: S - surrender",
    ],
    ids=lambda text: text[-30:],
)
def test_surrenders_are_read_wherever_they_stand(text, read):
    assert read(text) == read(SURRENDERING)


@pytest.mark.parametrize(
    "rule",
    [
        "Dealer hits soft 17",
        "Double on any two cards",
        "Split up to 4 hands",
        "4-8 decks, dealer stands on all 17s, double after split, late surrender, pays 3:2",
        "Dealer must draw to 16 and stand on 17",
        "Split aces get one card, no resplit aces",
        "Double on 9-11 only",
        "No surrender against an ace",
        "Blackjack: when to hit or stand",
        "Never split 5s or 10s",
        "Always split aces and 8s",
        "Always stand on hard 17 or more",
        "Never take insurance",
        "Double Deck 21",
        "Basic strategy (6D, S17, DAS), page 1 of 2",
        "Printed on 3 March 2024 from https://example.com/21",
        "House edge: 0.43%",
    ],
)
def test_rules_and_maxims_that_the_chart_follows_change_nothing(rule, read):
    assert read(f"{rule}\n{TEXT}{rule}") == read(TEXT)


ACE_FIRST = re.sub(r"(?m)^([^,]+)(,.*)(,\w+)$", r"\1\3\2", TEXT).replace("hand,A", "hand,1")
YES_NO = spelled(H="N", S="N", Dh="N", P="S")
TURNED = grid("hard", turned=True)
SETTLED = [
    spelled(S="ST", P="S") + "Legend: H = hit, ST = stand, S = split",
    spelled(S="ST", P="S") + "H=Hit ST=Stand S=Split",
    spelled(S="s", P="S") + "s = stand\nS = split",
    spelled(Dh="D", Ds="d") + "D = double, else hit\nd = double, else stand",
    spelled(Dh="Ds", Ds="Dh") + "Ds = double, else hit\nDh = double, else stand",
    ACE_FIRST,
    stacked(TURNED, grid("soft"), grid("pair", turned=True)),
    TOTALS + stacked(grid("pair", turned=True)),
    stacked(TURNED, grid("soft"), grid("pair")),
    beside_16(",Dealer stands on soft 17"),
    GRIDS.replace("pair\n", "Pairs (DAS)\n"),
]


@pytest.mark.parametrize("text", SETTLED, ids=lambda text: text[-30:])
def test_a_legend_or_the_plays_settle_what_a_chart_means(text, read):
    assert read(text) == read(TEXT)


def test_a_surrender_grid_may_have_one_column(read):
    assert read(TEXT + "Surrender\n,10\n15,X\n16,X") == read(
        SURRENDERING.replace("Rh,Rh,Rh", "H,Rh,H")
    )


def test_a_legend_may_make_a_yes_depend_on_the_game(read):
    text = TEXT.replace("pair 2,P", "pair 2,Y") + "Y = split if DAS"
    assert read(text) == read(TEXT.replace("pair 2,P", "pair 2,Ph"))


def test_a_chart_may_never_split(read):
    assert {code for row in read(spelled(P="H")).cells for code in row} == {"H", "S", "Dh", "Ds"}


UNREAD = [
    (TEXT + "Stand on 16 vs 10 with three cards", "line 38: 'Stand on 16 vs 10 with three cards'"),
    (TEXT + "Con 16 contra un diez, plantarse", "line 38: 'Con 16 contra un diez, plantarse'"),
    (TEXT + "Late surrender\nA 16 gives up when the dealer shows 9.", "line 39: 'A 16 gives up"),
    ("Surrender stiff hands against a face card\n" + TEXT, "line 1: 'Surrender stiff hands"),
    (TEXT + "Always split tens", "line 38: 'Always split tens'"),
    (TEXT + "Always stand on soft 17", "line 38: 'Always stand on soft 17'"),
    (TEXT + "Never double", "line 38: 'Never double'"),
    (TEXT + "Take insurance", "line 38: 'Take insurance'"),
    (TEXT + "D = double with two cards only", "line 38: 'D = double with two cards only'"),
    (f"Double Deck 21\n# from a book\n{TEXT}16;;;SUR", "line 40: '16;;;SUR'"),
    (TEXT + "sixteen,,,,,,,,,SUR,", "line 38: 'sixteen, SUR'"),
    (TEXT.replace("hard 16", "hard 16*") + "* Single deck", "line 38: '* Single deck'"),
    (TEXT.replace("hand", "Hand (stand on 16 v 10)"), "line 1: 'Hand (stand on 16 v 10)'"),
    (beside_16("surrender 9-A"), "line 13: 'surrender 9-A'"),
    (beside_16("9-A", "surrender"), "line 13: '9-A'"),
    (beside_16("no", "in use"), "line 13: 'no'"),
    (listed("double"), "line 1: the column 'double'"),
    (listed("enabled"), "line 1: the column 'enabled'"),
    (listed("decks"), "line 1: the column 'decks'"),
]


@pytest.mark.parametrize(("text", "named"), UNREAD, ids=[named[:40] for _, named in UNREAD])
def test_text_that_may_change_a_play_is_refused(text, named, read):
    with pytest.raises(VecgameError, match=f"{re.escape(named)}.* may change a play"):
        read(text)


def test_headings_captions_legends_and_comments_change_nothing(read):
    text = f"# My chart\n,Dealer's upcard\n{GRIDS}Key:\nH = hit\nD-S: double, else stand"
    assert read(text) == read(TEXT)


REFUSALS = [
    (TEXT + "Surrender\n,9,10,A\n16,1,1,1", "'1' does not say whether to surrender"),
    (TEXT + "Surrender\n15,X\n16,X", "need a header of their own"),
    (TEXT + "S = stand\nS = split", "gives S as both S and P"),
    (spelled(S="ST", P="S"), "line 28: S on a pair may mean to stand or to split"),
    (TOTALS + stacked(grid("pair", YES_NO)), "line 32: cannot tell which side names the pairs"),
    (TEXT + "Dealer hits soft 17\nSurrender 17 vs A", "line 38: 'dealer hits soft 17' makes"),
    (TEXT + "## H17\nSurrender,9,10,A\n17,,,R", "line 38: 'h17' makes some plays depend"),
    (re.sub("(pair 4.*)", r"\1,DAS", TEXT), "line 30: 'das' makes some plays depend"),
    (spelled(H="D", Dh="DD", Ds="DD"), "D beside DD"),
    (TEXT.replace(HEADER, "hand,1,2,3,4,5,6,7,8,9,10"), "column 1 is played like a 2"),
    (stacked(TURNED, grid("soft"), grid("pair", spelled(P="H"))), "which side names the pairs"),
    (GRIDS + f"Bail out\n{HEADER}\n16,,,,,,,,Y,Y,Y", "the last known heading says pairs"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause, read):
    with pytest.raises(VecgameError, match=re.escape(cause)):
        read(text)
