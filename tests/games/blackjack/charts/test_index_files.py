"""Files of index plays read as their authors meant them, or are refused with the cause."""

import random

import pytest
from places import REFERENCE
from saving import save

from vecgame import Blackjack, Chart, Counter, VecgameError, count
from vecgame.games.blackjack.charts.index_plays import IndexPlay, chart_at, fitted
from vecgame.games.blackjack.charts.layout import ROWS, UPCARDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PLAIN = """hand,upcard,when,play
insurance,A,>=3,take
hard 16,10,>=0,S
pair 10,5,>=5,P
hard 11,A,>=1,Dh
hard 13,2,<-1,H
"""
FORMS = {
    "no headings": PLAIN.partition("\n")[2],
    "semicolons and a title": "My indices;;;\n\n" + PLAIN.replace(",", ";") + ";;;\n",
    "words": """Player hand\tDealer\tTrue count\tAction\tNotes
Insurance\t\t3 or more\tTake insurance\tthe big one
16\tTen\t0+\tStand\t
T,T\t5\tTC ≥ +5\tSplit\t
Hard 11\tAce\tabove 0\tDouble/Hit\t
13\t2\t\u22122 or less\tHit\t
""",
    "one column for both": """# six decks
| Index | Situation | Play |
|---|---|---|
| +3 | Insurance | |
| 0 | 16 vs. 10 | S |
| +5 | 10,10 v 5 | P |
| +1 | 11vA | Dh |
| <= -2 | 13 versus 2 | H |
""",
    "a title and no headings": "My indices\n" + PLAIN.partition("\n")[2],
    "one column and no headings": "insurance,>=3\n16 v 10,0,S\nTTv5,5,P\n11vA,1,Dh\n13 v 2,<-1,H",
    "play for hand": "Play,Index,Action\nIns,3\n16v10,0,S\nTTv5,5,P\n11vA,1,Dh\n13v2,<-1,H",
    "numbered, with the basic play": """#,Dealer Hand,Player Hand,Basic Play,Index,Deviation
1,A,Insurance,No,3,Yes
2,10,16,H,0,S
3,5,TT,S,5,P
4,A,11,H,1,Dh
5,2,13,S,<-1,H
""",
    "a pair that the comma cuts": PLAIN.replace("pair 10", "10,10"),
    "headings twice": PLAIN.replace("hard 11", "hand,upcard,when,play\nhard 11"),
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "plays.csv").write_text(text, encoding=encoding, newline="\r\n")
    return Counter(indices=tmp_path / "plays.csv").plays


def test_the_reference_file_is_the_named_set():
    assert Counter(indices=REFERENCE / "illustrious18.csv").plays == Counter(indices="i18").plays


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_keep_it_reads_as_the_plain_one(form, encoding, tmp_path):
    assert read(tmp_path, FORMS[form], encoding) == read(tmp_path, PLAIN)


def test_a_range_gives_a_play_for_each_cell_and_a_bare_double_keeps_the_fallback(tmp_path):
    plays, chart = (
        read(tmp_path, "A8,4-6,1+,D\n9,2,1+,D"),
        Chart.read(REFERENCE / "chart_6d_s17_das.csv"),
    )
    assert [(play.upcard, play.code(chart.cells)) for play in plays] == [
        *((upcard, "Ds") for upcard in "456"),
        ("2", "Dh"),
    ]


HEADER = "hand,upcard,when,play\n"
SAME = {
    "Hand|Index|Basic|Deviation\n13 vs 2|-1|Stand|Hit": "hard 13,2,<-1,H",
    "|Hand vs dealer|Action|TC|\n|-|-|-|\n|12 vs 2|**Stand**|`+3`|": "hard 12,2,>=3,S",
    "hand,upcard,index,side,action\nA7,2,0,at or below,Stand": "soft 18,2,<1,S",
    "hand,upcard,index,Play below the index\n9,3,-1,Hit": "hard 9,3,<-1,H",
    "Hand,Dealer,Index,Play at or above,Play below\n12,4,0,Stand,Hit": "hard 12,4,<0,H",
    HEADER + "TT,6,>=4,Split (else stand)": "pair 10,6,>=4,P",
    "total,is_soft,dealer,index,action\n19,true,4,3,D\n9,false,7,3,D": "A8,4,3,Ds\nH9,7,3,Dh",
    "Soft total,Dealer,Index,Action\n18,A,1,Stand": "soft 18,A,>=1,S",
    f"## Pairs\n{HEADER}9,7,3,P\n## Fab 4\n{HEADER}14,10,3,R": "pair 9,7,3,P\nhard 14,10,3,Rh",
    "Surrender\nHand,Index\n14 v 10,3": "hard 14,10,>=3,Rh",
    HEADER + "20,5,5,Split": "pair 10,5,>=5,P",
    "Play,Index,Action (from the index up)\n12 vs 6,-1,Stand": "hard 12,6,<-1,H",
    HEADER + "11,10,-4,Double\n44,5,-1,Split": "hard 11,10,<-4,H\npair 4,5,<-1,H",
    HEADER + "A7,3,-2,Stand": "soft 18,3,<-2,S",
    HEADER + "16,9,>=5,Stand\n16,9,>=0,Surrender": "hard 16,9,<0,H\nhard 16,9,>=5,Rs",
    HEADER + "16,9,>=0,Surrender\n16,9,>=5,Stand": "hard 16,9,<0,H\nhard 16,9,>=5,Rs",
    HEADER + "10,A,4,D": "hard 10,A,>=4,Dh\npair 5,A,>=4,Dh",
    HEADER + "55,A,5,D\n10,A,4,D": "hard 10,A,>=4,Dh\npair 5,A,>=5,Dh",
    HEADER + "10,10,>=4,D,a note": "hard 10,10,>=4,Dh\npair 5,10,>=4,Dh",
    "Hand,Dealer,Index,Play,Notes\n12,2,3,Stand,-": "hard 12,2,>=3,S",
    HEADER + "# splits\nTT,5,5,P\n9,2,1,D": "pair 10,5,>=5,P\nhard 9,2,>=1,Dh",
    f"## Soft doubles\n{HEADER}19,5,1,D\n{HEADER}12,2,3,S": "A8,5,>=1,Ds\nH12,2,>=3,S",
    f"# Soft totals\nSee below.\n# The rest\n{HEADER}12,2,3,S": "hard 12,2,>=3,S",
    "Kind,Hand,Dealer,Index,Play\nSoft,19,4,3,D\n,,5,1,D": "A8,4,>=3,Ds\nA8,5,>=1,Ds",
    "H/S,Hand,Dealer,Index,Play\nS,19,4,3,D\nH,9,2,1,D": "A8,4,>=3,Ds\nH9,2,>=1,Dh",
    "Hand,Dealer,low_action,Index,high_action\n12,2,Hit,3,Stand": "hard 12,2,>=3,S",
    "Dealer,You,Trigger,Play\n7,9,>=3,D\nCount,Units\n2,4": "hard 9,7,>=3,Dh",
    "hand,dealer,max_tc,play\nA8,6,0,S": "soft 19,6,<1,S",
    '"Count well\n|Hand|Index|Play|\n|12 v 2|3|S|': "hard 12,2,>=3,S",
    "Hand,Index,Play,Hand,Index,Play\n12v2,3,S,14v10,3,R": "hard 12,2,>=3,S",
    f"Soft totals\n# from a book\n{HEADER}18,A,1,S": "soft 18,A,>=1,S",
    "## Fab 4 surrenders\nHand,Dealer,Index\n14,10,3": "hard 14,10,>=3,Rh",
    "index,play,hand,upcard\n5,P,10,10,5": "pair 10,5,>=5,P",
}


@pytest.mark.parametrize("text", SAME, ids=lambda text: text[-30:])
def test_a_table_plays_as_its_author_meant(text, tmp_path):
    chart = Chart.read(REFERENCE / "chart_6d_h17_das_ls.csv").cells
    found, meant = fitted(read(tmp_path, text), chart)[0], read(tmp_path, SAME[text])
    for at in range(-6, 7):
        assert chart_at(at, chart, found) == chart_at(at, chart, meant)


def test_what_is_understood_and_what_is_not_is_said(tmp_path, caplog):
    text = "Mine\nHand,Dealer,Index,Play,Remark\n10,A,4,D,H17: 3\nab 0 stehen"
    with pytest.warns(UserWarning) as caught, caplog.at_level("INFO", "vecgame"):
        read(tmp_path, text)
    assert caplog.messages[0].endswith("plays.csv: read 2 plays")
    fives, side, unplayed = (str(each.message) for each in caught)
    assert "include 5,5" in fives and "from there up" in side
    assert unplayed.endswith(
        "line 1, 'Mine'; the column with 'Remark' in line 2; line 4, 'ab 0 stehen'"
    )


def random_table(rng, plays):
    """A header and a line for each play, with random columns, order and spellings."""
    has_kind, has_versus, has_direction = (rng.random() < 0.4 for _ in range(3))
    titles = {
        "hand": rng.choice(["Hand", "Player hand", "your_hand", "Situation"]),
        "when": rng.choice(["Index", "True count", "TC", "when"]),
        "play": rng.choice(["Action", "Deviation", "Decision"]),
        "upcard": not has_versus and rng.choice(["Dealer", "Upcard", "Dealer hand", "vs"]),
        "kind": has_kind and rng.choice(["Hand type", "kind", "Category"]),
        "direction": has_direction and rng.choice(["Direction", "op"]),
        "usual": rng.random() < 0.3 and "Basic play",
    }
    columns = [name for name in rng.sample(list(titles), len(titles)) if titles[name]]
    lines = [[titles[name] for name in columns]]
    for play in plays:
        (kind, name), index = play.hand.split(), play.index
        cards = f"{name},{name}" if kind == "pair" else f"A,{int(name) - 11}"
        hand = name if has_kind else rng.choice([play.hand, name if kind == "hard" else cards])
        sides = [(">=", index), ("at or above", index), ("above", index - 1)]
        if play.below:
            sides = [("<", index), ("below", index), ("at or below", index - 1)]
        direction, number = rng.choice(sides)
        cells = {
            "hand": f"{hand} vs {play.upcard}" if has_versus else hand,
            "when": str(number) if has_direction else f"{direction} {number:+d}",
            "play": rng.choice([play.play, WORDS[play.play]]),
            "usual": rng.choice("HS"),
        }
        cells |= {"upcard": play.upcard, "kind": kind.title(), "direction": direction}
        lines.append([cells[name] for name in columns])
    return lines


WORDS = {"S": "Stand", "H": "Hit", "Dh": "Double/Hit", "P": "Split"}
HANDS = [row for row in ROWS if row not in ("hard 10", "soft 12", "soft 21")]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_table_reads_back_in_any_layout_and_format(seed, tmp_path):
    rng, plays = random.Random(seed), []
    for hand in rng.sample(HANDS, rng.randint(1, 12)):
        play = rng.choice([*WORDS][: 4 if hand.startswith("pair") else 3])
        plays.append(IndexPlay(hand, rng.choice(UPCARDS), rng.randint(-9, 9), play, seed % 3 == 0))
    cut = rng.randint(1, len(plays))
    tables = [random_table(rng, part) for part in (plays[:cut], plays[cut:]) if part]
    lines = [line for table in tables for line in [*table, []]]
    assert Counter(indices=save(rng, tmp_path / "plays", lines)).plays == tuple(plays)


@pytest.mark.slow
def test_what_may_be_misread_is_said(tmp_path):
    with pytest.warns(UserWarning, match="1.4 is read as >=2"):
        assert read(tmp_path, "12,3,1.4,S")[0].index == 2
    with pytest.warns(UserWarning, match="running count is read as a true count"):
        read(tmp_path, "16,10,RC>0,S")
    counter = Counter(indices=read(tmp_path, "soft 18,3,>=-2,S"), ramp=[1])
    with pytest.warns(UserWarning, match="most rounds.*write <-2"):
        count(Blackjack(cut_card=234), counter, games=1)
    with pytest.warns(UserWarning, match="for a dealer who peeks"):
        count(Blackjack(cut_card=234, dealer_peek=False), Counter(indices="i18", ramp=[1]), games=1)
    with pytest.warns(UserWarning, match="stands on soft 17"):
        count(Blackjack(cut_card=234, hit_soft17=True), Counter(indices="i18", ramp=[1]), games=1)
    counter = Counter(indices=read(tmp_path, "13,2,-1,S"), ramp=[1])
    with pytest.warns(UserWarning, match="taken to mean hard 13 v 2: H at <-1"):
        count(Blackjack(cut_card=234), counter, games=1)
    counter = Counter(indices=read(tmp_path, "13,2,1,S"), ramp=[1])
    with pytest.warns(UserWarning, match="change nothing.*hard 13 v 2"):
        count(Blackjack(cut_card=234), counter, games=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("hand,upcard,when,play", "empty"),
        ("Hand,Index\n16 v 10,0", "line 2: the play is missing"),
        ("Hand,Index,Play\n16,0,S", "line 2: the dealer's upcard is missing"),
        ("Soft totals\n9,2,1,D", "line 2: '9' is not a hand among soft hands"),
        ("Hand,Dealer,Ab,Play\n16,10,0,S", "line 1: no heading names the column when"),
        ("Stand on 16 v 10 from 0", "line 1 is no play"),
        (PLAIN + "insurance,10,>=3,take", "under an ace"),
        (PLAIN + "hard 26,10,>=0,S", "line 7: 'hard 26' is not a hand"),
        (PLAIN + "hard 16,12,>=0,S", "'12' is not a dealer's upcard"),
        (PLAIN + "hard 16,10,often,S", "'often' is not a condition"),
        (PLAIN + "hard 16,10,>=0", "the play is missing"),
        (PLAIN + "hard 16,10,>=0,P", "cannot be split"),
        (PLAIN + "hard 13,2,>=99,S", "between -63 and 63"),
        (PLAIN + "insurance,A,>=3,never", "take"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause, tmp_path):
    with pytest.raises(VecgameError, match=f"plays.csv: .*{cause}.*should look like this"):
        read(tmp_path, text)
