"""Files of index plays read as their authors meant them, or are refused with the cause."""

import random
import re

import pytest
from places import REFERENCE
from saving import save

from vecgame import Blackjack, BlackjackShoe, Chart, Counter, VecgameError, count
from vecgame.games.blackjack.charts.index_plays import IndexPlay, chart_at, insures_at
from vecgame.games.blackjack.charts.layout import ROWS, UPCARDS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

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
    "total,is_soft,dealer,index,action\n19,true,4,3,D\n9,false,7,3,D": (
        "soft 19,4,>=3,Ds\nhard 9,7,>=3,Dh"
    ),
    "Soft total,Dealer,Index,Action\n18,A,1,Stand": "soft 18,A,>=1,S",
    f"## Pairs\n{HEADER}9,7,3,P\n## Fab 4\n{HEADER}14,10,3,R": "pair 9,7,>=3,P\nhard 14,10,>=3,Rh",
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
    f"## Soft doubles\n{HEADER}19,5,1,D\n{HEADER}12,2,3,S": "soft 19,5,>=1,Ds\nhard 12,2,>=3,S",
    f"# Soft totals\nSee below.\n# The rest\n{HEADER}12,2,3,S": "hard 12,2,>=3,S",
    "Kind,Hand,Dealer,Index,Play\nSoft,19,4,3,D\n,,5,1,D": "soft 19,4,>=3,Ds\nsoft 19,5,>=1,Ds",
    "H/S,Hand,Dealer,Index,Play\nS,19,4,3,D\nH,9,2,1,D": "soft 19,4,>=3,Ds\nhard 9,2,>=1,Dh",
    "Hand,Dealer,low_action,Index,high_action\n12,2,Hit,3,Stand": "hard 12,2,>=3,S",
    "Dealer,You,Trigger,Play\n7,9,>=3,D": "hard 9,7,>=3,Dh",
    "hand,dealer,max_tc,play\nA8,6,0,S": "soft 19,6,<1,S",
    '"Count well\n|Hand|Index|Play|\n|12 v 2|3|S|': "hard 12,2,>=3,S",
    "Hand,Index,Play,Hand,Index,Play\n12v2,3,S,14v10,3,R": "hard 12,2,>=3,S\nhard 14,10,>=3,Rh",
    f"Soft totals\n# from a book\n{HEADER}18,A,1,S": "soft 18,A,>=1,S",
    "## Fab 4 surrenders\nHand,Dealer,Index\n14,10,3": "hard 14,10,>=3,Rh",
    "index,play,hand,upcard\n5,P,10,10,5": "pair 10,5,>=5,P",
}


def played(counter, chart):
    """The chart at each count, and whether the counter insures there."""
    player = counter.player(BlackjackShoe(), Chart.read(REFERENCE / chart))
    cells, plays = player.chart.cells, player.plays
    return [(chart_at(at, cells, plays), insures_at(at, plays)) for at in range(-9, 10)]


def exactly(text):
    """A counter with just these departures from the chart, which the reader has no part in."""
    lines = (re.fullmatch(r"(.+),(\w+),(>=|<)(.+),(\w+)", line) for line in text.split("\n"))
    return Counter(indices=[IndexPlay(x[1], x[2], int(x[4]), x[5], x[3] == "<") for x in lines])


@pytest.mark.parametrize("text", SAME, ids=lambda text: text[-30:])
def test_a_table_plays_as_its_author_meant(text, tmp_path):
    found, chart = Counter(indices=read(tmp_path, text)), "chart_6d_h17_das_ls.csv"
    assert played(found, chart) == played(exactly(SAME[text]), chart)


LIST = "Hand,Dealer,Index,Play\n"
STANDS, DOUBLES, HITS = "hard 12,3,>=2,S", "hard 9,2,>=1,Dh", "hard 12,4,<0,H"
BOTH = f"{STANDS}\n{DOUBLES}"


def with_column(title, first, second):
    return f"Hand,Dealer,Index,Play,{title}\n12,3,2,S,{first}\n9,2,1,D,{second}"


WRITTEN = {
    with_column("enabled", "true", "false"): STANDS,
    with_column("Active", "N", "Y"): DOUBLES,
    with_column("Use?", "1", "0"): STANDS,
    with_column("On/Off", "off", "on"): DOUBLES,
    with_column("Rank", "7", "11"): BOTH,
    with_column("Notes", "easy to forget", ""): BOTH,
    with_column("Source", "Wong p. 12", "Schlesinger 2005"): BOTH,
    with_column("Category", "Stand", "Double"): BOTH,
    with_column("Description", "Stand at +2 or higher", "Double"): BOTH,
    with_column("Otherwise", "Hit", "Stand"): f"{BOTH}\nhard 9,2,<1,S",
    LIST + "Hard 10,A,+4,Double": "hard 10,A,>=4,Dh\npair 5,A,>=4,Dh",
    LIST + "10,A,4,D\n10,10,4,D\n55,A,6,D": (
        "hard 10,A,>=4,Dh\nhard 10,10,>=4,Dh\npair 5,10,>=4,Dh\npair 5,A,>=6,Dh"
    ),
    "hand,upcard,when,play,gain\nhard 10,A,>=4,Dh,1e-05": "hard 10,A,>=4,Dh",
    "Hand,Dealer,TC >=,Play\nhard 13,2,1,H": "hard 13,2,>=1,H",
    "Hand,Dealer,TC >,Play\n12,3,1,Stand": STANDS,
    "Hand,Dealer,Index (\u2265),Play\n12,3,2,Stand": STANDS,
    "Hand,Dealer,TC+,Correct play\n13,2,1,H": "hard 13,2,>=1,H",
    "Stand below,3\nA7,-2": "soft 18,3,<-2,S",
    "Hit below,4\n13,-3": "hard 13,4,<-3,H",
    LIST + "Insurance,A,3,Take": "insurance,A,>=3,take",
    "Hand,Dealer,Min TC,Play\n13,2,1,Hit": "hard 13,2,>=1,H",
    "Hand,Dealer,True count greater than,Play\n12,3,1,Stand": STANDS,
    "Hand,Dealer,TC <=,Play\n12,4,-1,Hit": HITS,
    "Hand,Dealer,Count up to,Play\n12,4,-1,Hit": HITS,
    "Hand,Dealer,TC or less,Play\n12,3,1,Hit": STANDS,
    "Hand,Dealer,Stand at,Double at\n12,3,2,\n9,2,,1": BOTH,
    "Hit below\nHand,Dealer,Index\n12,4,0\n12,3,2": f"{HITS}\n{STANDS}",
    'Rank,Situation,Index\n1,Insurance,+3\n2,11 Vs. A,+1\n3,"10,10 Vs. 6",+4\n4,12 Vs. 4,0': (
        f"insurance,A,>=3,take\nhard 11,A,>=1,Dh\npair 10,6,>=4,P\n{HITS}"
    ),
    "Illustrious 18\nPlay,Index\n15 v 10,4\nFab 4\nPlay,Index\n15 v 10,0": (
        "hard 15,10,>=0,Rh\nhard 15,10,>=4,Rs"
    ),
    "Hand,Dealer,Index,Change\n12,3,+2,Hit -> Stand\n9,2,+1,H>D": BOTH,
    LIST + "12,3,+2,Hit \u2192 Stand\n9,2,+1,H => D": BOTH,
    LIST + "12,3,+2,Hit to Stand\n12,4,0,S --> H": f"{STANDS}\n{HITS}",
    LIST + "12,3,+2 (shoe games),Stand\n12,4,0,Stand (below 0: hit)": f"{STANDS}\n{HITS}",
    LIST + "12,3,2 (or more),Stand (important)\n12,4,0,Stand; hit if below 0": f"{STANDS}\n{HITS}",
    LIST + "9,2,1,Double (else hit)\n12,4,0,Stand (otherwise hit)": f"{DOUBLES}\n{HITS}",
    LIST + "13,2,1,Stand": "hard 13,2,<1,H",
    "Stand at,2,3,4\n13,-1,,\n12,,2,0": f"hard 13,2,<-1,H\n{STANDS}\n{HITS}",
    "Hit below,3,4,10\n12,2,0,-\n16,,,0": f"{STANDS}\n{HITS}\nhard 16,10,>=0,S",
    "Double at,2,5,6\n9,1,,\nA,8,,1,": f"{DOUBLES}\nsoft 19,5,>=1,Ds",
    "Split at,5,6\n10,5,4": "pair 10,5,>=5,P\npair 10,6,>=4,P",
    "Surrender at,9,10,A\n14,,3,\n15,2,,": "hard 14,10,>=3,Rh\nhard 15,9,>=2,Rh",
    "Stand above\nHand,2,3\n12,,1\n\nDouble at\n,2,3\n9,1,": BOTH,
    "Stand at,2,3,,Double at,2\n12,,2,,9,1": BOTH,
    "|Hand|Dealer|Play|TC|Hand|Dealer|Play|TC|\n|12|3|S|+2|9|2|D|+1|\n|12|4|H|0|||||": (
        f"{BOTH}\n{HITS}"
    ),
    "Hard totals,,,,Soft totals\nHand,Index,Play,,Hand,Index,Play\n12v3,2,S,,19v5,1,D": (
        f"{STANDS}\nsoft 19,5,>=1,Ds"
    ),
    f"Hi-Lo, 6 decks, S17, DAS, late surrender\n{LIST}12,3,2,S\nS = stand\nMade in 2024": STANDS,
    f"Stand (S17)\n{LIST}12,3,2,S\nDouble (S17)\n{LIST}9,2,1,D\n# 16,10,0,S": BOTH,
}


@pytest.mark.parametrize("text", WRITTEN, ids=lambda text: text[-30:])
def test_a_file_is_played_as_it_is_written(text, tmp_path):
    found, chart = Counter(indices=read(tmp_path, text)), "chart_6d_s17_das.csv"
    assert played(found, chart) == played(exactly(WRITTEN[text]), chart)


TWO = LIST + "12,3,2,S\n{}\n" + LIST + "15,A,5,S"
UNCLEAR = {
    with_column("Rules", "S17", "H17"): "line 1: the column 'Rules' may change a play",
    with_column("Decks", "1", "2"): "line 1: the column 'Decks'",
    with_column("Skip", "no", "yes"): "line 1: the column 'Skip'",
    with_column("Active", "yes", "sometimes"): "line 1: the column 'Active'",
    with_column("Active", "", "no"): "line 2: the column 'Active' needs a yes or a no",
    with_column("Needs", "Late surrender", ""): "line 2: S does not go with",
    with_column("", "", "false"): "line 3: 'false' may change a play",
    with_column("Notes", "", "H17"): "line 3: the remark 'H17' may change the play",
    with_column("Notes", "only with three cards", ""): "line 2: the remark 'only with three",
    with_column("Notes", "Stand at +3", ""): "line 2: the remark 'Stand at +3'",
    with_column("Notes", "Stand below 2", ""): "line 2: the remark 'Stand below 2'",
    with_column("Priority", "1", "skip"): "line 3: 'skip' may change a play",
    with_column("H17 index", "3", "2"): "line 1: both 'Index' and 'H17 index'",
    with_column("Action", "H", "H"): "line 1: both 'Play' and 'Action'",
    "Hand,Dealer,Running count,Play\n12,3,8,S": "line 1: it is for a running count",
    "16,10,RC>0,S": "line 1: it is for a running count",
    "Hand,Dealer,TC !=,Play\n12,3,2,S": "line 2: cannot tell what the heading",
    "Hand,Dealer,Index <= TC,Play\n12,3,2,S": "line 2: cannot tell what the heading",
    "Hand,Dealer,Count per half deck,Play\n12,3,2,S": "line 2: cannot tell what the heading",
    "Hand,Dealer,Index,Side,Play\n12,3,2,left,S": "line 2: 'left2' is not a condition",
    "12,3,1.4,S": "line 1: the count is a whole number",
    "18,3,1,D": "line 1: a 18 that doubles may be soft",
    LIST + "12,3,2*,S": "line 2: '2*' is not a condition",
    LIST + "12,3,+2 (+3),S": "line 2: the remark '+3'",
    LIST + "12,3,+2 (double deck),S": "line 2: the remark 'double deck'",
    LIST + "12,4,0,Stand (below -2: hit)": "line 2: the remark 'below -2: hit'",
    LIST + "12,3,2,Stand <- Hit": "line 2: 'Stand <- Hit' is not a play",
    LIST + "12,3,2,S\n12,3,3,S": "line 3: hard 12 v 3: S at >=3 contradicts S at >=2 on line 2",
    LIST + "A8,6,3,D\nA8,6,>=1,H": "line 3: soft 19 v 6: H at >=1 contradicts D at >=3",
    LIST + "12,3,2,S\nStand on 16 v 10 from 0": "line 3: 'Stand on 16 v 10 from 0' may change",
    LIST + "12,3,2,S\nAlways take insurance": "line 3: 'Always take insurance' may change",
    LIST + "12,3,2,S\nS = split": "line 3: 'S = split' may change",
    LIST + "12,3,2,S\nCount,Units\n2,4": "line 3: 'Count, Units' may change",
    "Deviate when the count exceeds the index\n" + LIST + "12,3,2,S": "line 1: 'Deviate when",
    TWO.format("Dealer hits soft 17"): "line 3: 'dealer hits soft 17' makes some plays depend",
    "S17\n" + TWO.format("## H17"): "line 4: 'h17' makes some plays depend",
    "Early surrender\n" + TWO.format("Late surrender"): "line 1: early surrender makes some plays",
    TWO.format("Single deck"): "line 3: 'single deck' makes some plays depend",
    TWO.format("Atlantic City"): "line 3: 'Atlantic City' may change",
    TWO.format("## Not used"): "line 3: '## Not used' may change",
    "S17,,,H17\nHand,Index,Play,Hand,Index,Play\n12v3,2,S,15vA,5,S": "line 1: 'h17' makes",
    f"Soft totals\n{LIST}19,5,1,D\n{LIST}18,A,1,S": "line 5: 18 may be a hard or a soft hand",
    "Late surrender\nHand,Index\n12 v 3,2": "line 3: the play is missing",
    "Hand,Index\n14 v 10,3": "line 2: the play is missing",
    "Hand,3,4\n13,-2,-4": "line 2: the play is missing",
    "Stand at,2,3\n12,3,often": "line 2: 'often' is not a condition",
    "Stand at,2,3\n12,3,2\nDouble at\n9,1,": "line 4: cannot tell what the heading 'Stand at'",
    with_column("Notes", "no longer used", ""): "line 2: the remark 'no longer used'",
    LIST + "12,3,2,S\ndoce,dos,tres,S": "line 3: 'doce, dos, tres, S' may change",
    "Double at,4,5,6\nA,8,3,1": "line 2: a hand with a comma in it needs quotes",
}


@pytest.mark.parametrize("text", UNCLEAR, ids=UNCLEAR.values())
def test_what_may_change_a_play_is_refused_with_its_line(text, tmp_path):
    with pytest.raises(VecgameError, match=re.escape(f"plays.csv: {UNCLEAR[text]}")):
        read(tmp_path, text)


def test_a_running_count_is_for_an_unbalanced_system(tmp_path):
    (tmp_path / "ko.csv").write_text("Hand,Dealer,Running count,Play\n12,3,8,S")
    assert Counter("ko", tmp_path / "ko.csv").plays == (IndexPlay("hard 12", "3", 8, "S"),)
    (tmp_path / "ko.csv").write_text("Hand,Dealer,True count,Play\n12,3,2,S")
    with pytest.raises(VecgameError, match="line 1: it is for a true count"):
        Counter("ko", tmp_path / "ko.csv")


@pytest.mark.parametrize("line", ["88,10,8,Split", "A8,6,0,Stand", "15,10,4,Hit\n15,10,0,R"])
def test_a_bare_index_is_refused_where_the_chart_does_not_show_its_side(line, tmp_path):
    counter = Counter(indices=read(tmp_path, LIST + line))
    with pytest.raises(VecgameError, match=r"plays\.csv: line 2: the chart has . for .* already"):
        played(counter, "chart_6d_s17_das.csv")


def test_the_number_of_plays_is_logged(tmp_path, caplog):
    with caplog.at_level("INFO", "vecgame"):
        read(tmp_path, f"Mine\n{LIST}12,2-3,3,S")
    assert caplog.messages[0].endswith("plays.csv: read 2 plays")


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
        short = cards if kind != "hard" else f"H{name}" if play.play == "Dh" else name
        hand = name if has_kind else rng.choice([play.hand, short])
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
def test_plays_that_suit_another_game_are_warned_of(tmp_path):
    counter = Counter(indices=read(tmp_path, "soft 18,3,>=-2,S"), ramp=[1])
    with pytest.warns(UserWarning, match="most rounds.*write <-2"):
        count(Blackjack(cut_card=234), counter, games=1)
    with pytest.warns(UserWarning, match="for a dealer who peeks"):
        count(Blackjack(cut_card=234, dealer_peek=False), Counter(indices="i18", ramp=[1]), games=1)
    with pytest.warns(UserWarning, match="stands on soft 17"):
        count(Blackjack(cut_card=234, hit_soft17=True), Counter(indices="i18", ramp=[1]), games=1)
    counter = Counter(indices=read(tmp_path, "13,2,>=1,S"), ramp=[1])
    with pytest.warns(UserWarning, match="change nothing.*hard 13 v 2"):
        count(Blackjack(cut_card=234), counter, games=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("hand,upcard,when,play", "empty"),
        ("Hand,Index,Play\n16,0,S", "line 2: the dealer's upcard is missing"),
        ("Soft totals\n9,2,1,D", "line 2: '9' is not a hand among soft hands"),
        ("Hand,Dealer,Ab,Play\n16,10,0,S", "line 1: no heading names the column when"),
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
