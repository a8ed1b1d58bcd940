"""What stands around a chart's grids is read, named or refused, and grids face the right way."""

import re

import pytest
from places import REFERENCE

from vecgame import VecgameError
from vecgame.games.blackjack.charts.reader import read_chart

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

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
        return read_chart(tmp_path / "mine.csv")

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
    assert read(text)[0] == read(SURRENDERING)[0]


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
    ],
)
def test_rules_and_maxims_that_the_chart_follows_change_nothing(rule, read):
    assert read(f"{rule}\n{TEXT}{rule}")[0] == read(TEXT)[0]


ACE_FIRST = re.sub(r"(?m)^([^,]+)(,.*)(,\w+)$", r"\1\3\2", TEXT).replace("hand,A", "hand,1")
YES_NO = spelled(H="N", S="N", Dh="N", P="S")
TURNED = grid("hard", turned=True)
ASSUMED = [
    (spelled(S="ST", P="S") + "Legend: H = hit, ST = stand, S = split", "S is read as P"),
    (spelled(S="ST", P="S") + "H=Hit ST=Stand S=Split", "S is read as P"),
    (spelled(S="s", P="S") + "s = stand\nS = split", "S is read as P"),
    (spelled(Dh="D", Ds="d") + "D = double, else hit\nd = double, else stand", "d is read as Ds"),
    (spelled(S="ST", P="S"), "S on a pair is taken to mean split"),
    (TOTALS + stacked(grid("pair", YES_NO)), "S on a pair is taken to mean split"),
    (ACE_FIRST, "column 1 is taken as the ace"),
    (stacked(TURNED, grid("soft"), grid("pair", turned=True)), "to name the hands"),
    (TOTALS + stacked(grid("pair", turned=True)), "to name the hands"),
    (stacked(TURNED, grid("soft"), grid("pair")), "to name the dealer's cards"),
]


@pytest.mark.parametrize(("text", "words"), ASSUMED, ids=[words for _, words in ASSUMED])
def test_what_is_settled_by_a_legend_or_by_the_plays_is_stated(text, words, read):
    cells, assumed = read(text)
    assert cells == read(TEXT)[0]
    assert any(words in each for each in assumed)


def test_a_surrender_grid_may_have_one_column(read):
    assert read(TEXT + "Surrender\n,10\n15,X\n16,X") == read(
        SURRENDERING.replace("Rh,Rh,Rh", "H,Rh,H")
    )


def test_a_chart_that_never_splits_says_so(read):
    assert "never to split" in read(spelled(P="H"))[1][0]


UNPLAYED = [
    (TEXT + "Stand on 16 vs 10 with three cards", "line 38, 'Stand on 16 vs 10 with three cards'"),
    (TEXT + "Con 16 contra un diez, plantarse", "line 38, 'Con 16 contra un diez,plantarse'"),
    (
        f"Double Deck 21\n# from a book\n{TEXT}16;;;SUR",
        "line 1, 'Double Deck 21'; line 40, '16;;;SUR'",
    ),
    (TEXT + "sixteen,,,,,,,,,SUR,", "line 38, 'sixteen,SUR'"),
    (beside_16("surrender 9-A"), "the column with 'surrender 9-A' in line 13"),
    (beside_16("9-A", "surrender"), "the column with '9-A' in line 13"),
    (listed("double"), "the column with 'double' in line 1"),
    (TEXT + "?\n" * 10, "; ".join(f"line {n}, '?'" for n in range(38, 46)) + "; and 2 more"),
]


@pytest.mark.parametrize(("text", "named"), UNPLAYED, ids=[named[:40] for _, named in UNPLAYED])
def test_all_that_is_not_played_is_named_in_one_warning(text, named, read):
    with pytest.warns(UserWarning) as caught:
        found = read(text)
    assert found == (read(TEXT)[0], (f"not played: {named}",)) and len(caught) == 1


def test_headings_captions_legends_and_comments_are_no_cause_for_a_warning(read):
    text = f"# My chart\n,Dealer's upcard\n{GRIDS}Key:\nH = hit\nD-S: double, else stand"
    assert read(text) == read(TEXT)


REFUSALS = [
    (TEXT + "Surrender\n,9,10,A\n16,1,1,1", "'1' does not say whether to surrender"),
    (TEXT + "Surrender\n15,X\n16,X", "need a header of their own"),
    (TEXT + "S = stand\nS = split", "gives S as both S and P"),
    (spelled(H="D", Dh="DD", Ds="DD"), "D beside DD"),
    (TEXT.replace(HEADER, "hand,1,2,3,4,5,6,7,8,9,10"), "column 1 is played like a 2"),
    (stacked(TURNED, grid("soft"), grid("pair", spelled(P="H"))), "which side names the pairs"),
    (GRIDS + f"Bail out\n{HEADER}\n16,,,,,,,,Y,Y,Y", "the last known heading says pairs"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_what_cannot_be_read_is_refused_with_its_cause(text, cause, read):
    with pytest.raises(VecgameError, match=re.escape(cause)):
        read(text)
