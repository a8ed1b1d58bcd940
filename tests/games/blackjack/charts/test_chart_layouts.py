"""Charts in the layouts, labels and codes that people use, all built from the reference charts."""

import random
import re

import pytest
import torch
from places import REFERENCE
from saving import save

from vecgame import Blackjack, Chart, VecgameError, View, grade, match
from vecgame.games.blackjack.charts.layout import ROWS, UPCARDS
from vecgame.games.blackjack.charts.reader import is_chart_folder
from vecgame.policy import tabulate

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PLAIN, SURRENDER = REFERENCE / "chart_6d_s17_das.csv", REFERENCE / "chart_6d_h17_das_ls.csv"
TEXT = PLAIN.read_text()
HEADER = TEXT.splitlines()[0]
KINDS = ("hard", "soft", "pair")
WORDS = ["Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine", "Ten", "Ace"]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "mine.csv").write_text(text)
        return Chart.read(tmp_path / "mine.csv")

    return read


def cell(chart, row, upcard):
    return chart.cells[ROWS.index(row)][UPCARDS.index(upcard)]


def rows_of(path):
    return {
        row: codes for row, *codes in (x.split(",") for x in path.read_text().split("\n")[1:-1])
    }


def without(pattern, text=TEXT):
    return re.sub(rf"(?m)^(?:{pattern}),.*\n", "", text)


def points(name):
    return 11 if name == "A" else int(name)


LABELS = {
    "hard": [str, "hard {}".format, "H{}".format],
    "soft": [
        str,
        "Soft {}".format,
        lambda n: str(int(n) - 11),
        *(lambda n, sign=sign: f"A{sign}{int(n) - 11}" for sign in ("", ":", ",", "-")),
    ],
    "pair": [
        str,
        lambda n: str(2 * points(n)),
        lambda n: str(points(n)) * 2,
        *(lambda n, sign=sign: f"{n}{sign}{n}" for sign in ("", ":", ",", "-")),
    ],
}
SPELLINGS = [
    {},
    {"Rh": "Uh", "Rs": "Us", "Rp": "Usp", "P": "SP", "Dh": "D"},
    {"Rh": "Sr", "Rs": "Sr", "Dh": "D", "Ds": "D"},
    {
        "H": "Hit",
        "S": "Stand",
        "P": "Split",
        "Dh": "Double if allowed, otherwise hit",
        "Ds": "Double Down/Stand",
        "Rh": "Surrender/Hit",
        "Rs": "Surrender if possible, else stand",
        "Rp": "surrender_split",
    },
]


def random_grids(rng, path):
    """A grid for each kind of hand, with random names, codes and omissions."""
    rows, spelling = rows_of(path), rng.choice(SPELLINGS)
    header = rng.choice([UPCARDS, WORDS, [*UPCARDS[:8], "T", "11"]])
    grids = {kind: [["mine", *header]] for kind in KINDS}
    if path == SURRENDER and rng.random() < 0.6:
        yes, no = rng.choice([("SUR", ""), ("Y", "N"), ("R", "-")])
        grids["surrender"] = [["mine", *header]]
        for row, label in (
            ("hard 15", "15"),
            ("hard 16", "16"),
            ("hard 17", "17"),
            ("pair 8", "8,8"),
        ):
            grids["surrender"].append([label, *(yes if c[0] == "R" else no for c in rows[row])])
            rows[row] = [code[1].upper() if code[0] == "R" else code for code in rows[row]]
    if rng.random() < 0.5:
        rows = {k: v for k, v in rows.items() if not re.match(r"hard (\b[567]|19|2.)|soft 21", k)}
    if rng.random() < 0.3:
        for row in rows.keys() & set(ROWS[-10:]):
            rows[row] = [{"P": "Y", "Rp": "Rp"}.get(code, "N") for code in rows[row]]
    namers = {kind: rng.choice(LABELS[kind]) for kind in KINDS}
    for row, codes in rows.items():
        kind, name = row.split()
        grids[kind].append([namers[kind](name), *(spelling.get(code, code) for code in codes)])
    if rng.random() < 0.3:  # columns for the jack, queen and king
        for grid in grids.values():
            grid[0] += ["Jack", "Queen", "King"]
            for line in grid[1:]:
                line += [line[9]] * 3
    return grids


def listed(rng, grids):
    order = rng.sample(range(4), 4)
    lines = [["type", "player", "dealer", "action"]]
    for kind, (header, *rows) in grids.items():
        lines += [
            [kind, row[0], *each] for row in rows for each in zip(header[1:], row[1:], strict=True)
        ]
    return [[line[at] for at in order] for line in lines]


def titled(rng, grids):
    if rng.random() < 0.5:
        return [[[kind, *grid[0][1:]], *grid[1:]] for kind, grid in grids.items()]
    return [[[f"{kind.title()} table"], *grid] for kind, grid in grids.items()]


def side_by_side(grids, gap):
    lines = [[] for _ in range(max(map(len, grids)))]
    for grid in grids:
        width = len(lines[0]) + len(grid[-1]) + gap
        for at, line in enumerate(lines):
            line += grid[at] if at < len(grid) else []
            line += [""] * (width - len(line))
    return lines


MORE_SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 80)]


@pytest.mark.parametrize("seed", [*range(8), 132, 1277, 1324, *MORE_SEEDS])
def test_any_mix_of_layouts_labels_and_codes_reads_the_same(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "mine"
    source = rng.choice([PLAIN, SURRENDER])
    grids = random_grids(rng, source)
    layout = ("listed", "stacked", "side by side", "folder")[seed % 4]
    if layout != "listed" and rng.random() < 0.4:
        grids = {kind: [*map(list, zip(*grid, strict=True))] for kind, grid in grids.items()}
    grids = dict(rng.sample(list(grids.items()), len(grids)))
    if layout == "listed":
        path = save(rng, path, listed(rng, grids))
    elif layout == "stacked":
        path = save(rng, path, [line for grid in titled(rng, grids) for line in [*grid, []]])
    elif layout == "side by side":
        path = save(rng, path, side_by_side(titled(rng, grids), rng.randrange(3)))
    else:
        for kind, grid in grids.items():
            save(rng, tmp_path / f"bj_{kind}s.csv", grid, formats=["csv"])
    assert Chart.read(tmp_path if layout == "folder" else path) == Chart.read(source)


def one_line_a_cell(header, line):
    cells = (
        line(*row.split(), upcard, code)
        for row, codes in rows_of(PLAIN).items()
        for upcard, code in zip(UPCARDS, codes, strict=True)
    )
    return "\n".join([header, *cells])


def cards(kind, name):
    return name if kind == "hard" else f"{name},{name}" if kind == "pair" else f"A,{int(name) - 11}"


BARE = re.sub(
    "(hard|soft|pair) ",
    "",
    TEXT.replace("soft 13", f"{HEADER}\n13").replace("pair 2", f"{HEADER}\n2"),
)
SAME = {
    "transposed": "\n".join(
        map(",".join, zip(*(x.split(",") for x in TEXT.splitlines()), strict=True))
    ),
    "no kind field": one_line_a_cell("a,b,c", lambda k, n, up, code: f"{code},{up},{k} {n}"),
    "no header words": one_line_a_cell("", lambda k, n, up, code: f"{k[0]},{n},{up},{code}"),
    "cut names": one_line_a_cell("me,up,do", lambda k, n, up, code: f"{cards(k, n)},{up},{code}"),
    "flags": one_line_a_cell(
        "total,is_soft,is_pair,dealer,action,ev",
        lambda k, n, up, code: f"{n},{k == 'soft'},{int(k == 'pair')},{up},{code},0.5",
    ),
    "a kind column": "kind," + re.sub("(hard|soft|pair) ", r"\1,", TEXT),
    "pairs without a heading": re.sub("pair ", "", TEXT.replace("pair 2", f"{HEADER}\n2")),
    "spaces": TEXT.replace(",", "  "),
    "markdown": re.sub("(?m)^(.+)$", r"| \1 |", TEXT.replace(",", " | ")),
    "totals in brackets": re.sub(r"soft (\d+)", lambda n: f"A{int(n[1]) - 11} ({n[1]})", TEXT),
    "cards in brackets": re.sub(r"pair (\d+)", lambda n: f"{2 * int(n[1])} ({n[1]}-{n[1]})", TEXT),
    "no fives or tens": without("pair (5|10)"),
    "fives in words": re.sub("pair 5.*", "pair 5,play as ten", TEXT),
    "a legend with hyphens": TEXT.replace("Ds", "X-S") + "Key:\nX-S: double if allowed, else stand",
    "a row that is commented out": TEXT + "# hard 16" + ",S" * 10,
    "a header as NumPy writes it": "# " + TEXT,
    "rows 2 and 3": TEXT + "2" + ",H" * 10 + "\n3" + ",H" * 10,
    "soft aces": TEXT.replace("soft 13", "Soft\nAA" + ",H" * 10 + "\nsoft 13"),
    "only splits": re.sub("(?m)^pair.*", lambda row: re.sub(",(H|S|Dh)", ",", row[0]), TEXT),
    "own letters": TEXT.replace("Ds", "B") + "B = double, else stand",
    "own numbers": TEXT.replace(",H", ",1").replace(",S", ",0") + "0 = stand\n1 = hit",
    "rules": f"H17,No\n{TEXT}Double after split,Yes\nDealer on soft 17,Stand",
    "a column of notes": TEXT.replace(",A\n", ",A,notes\n").replace("\nhard 6", ",Hit\nhard 6"),
    "a title about surrender": "Late surrender\n" + TEXT,
}


@pytest.mark.parametrize("name", SAME)
def test_another_form_reads_the_same(name, read):
    assert read(SAME[name]) == Chart.read(PLAIN)


@pytest.mark.parametrize(
    "block",
    [
        f"Surrender\n{HEADER}\n16,,,,,,,,SUR,SUR,SUR\n15,,,,,,,,,SUR",
        f"{HEADER}\n16,,,,,,,,R,R,R\n15,,,,,,,,,R,",
        "Late surrender,9,10,A\n16,Y,Y,Y\n15,N,Y,N\n8,8,N,N,N",
        "[surrender]\nhand,9,10,A\n16,Rh,Rh,Rh\n15,H,Rh,H",
        "Surrender,15,16\n9,,X\n10,X,X\nA,,X",
    ],
)
def test_a_surrender_block_amends_the_totals_and_not_the_eights(block, read):
    chart = read(TEXT + block)
    expected = TEXT.replace("15,S,S,S,S,S,H,H,H,H", "15,S,S,S,S,S,H,H,H,Rh")
    assert chart == read(expected.replace("16,S,S,S,S,S,H,H,H,H,H", "16,S,S,S,S,S,H,H,Rh,Rh,Rh"))


def test_a_short_chart_reads_without_a_warning(read):
    text = without("hard [567]").replace("Ds", "D") + "Always split aces"
    assert read(text) == Chart.read(PLAIN)


def test_a_bare_d_hits_in_a_chart_that_says_so(read):
    assert cell(read(TEXT.replace("18,S,Ds", "18,S,D")), "soft 18", "3") == "Dh"
    assert cell(read(TEXT.replace("Ds", "D") + "D,Double, else hit"), "soft 18", "3") == "Dh"


@pytest.mark.parametrize("codes", [("Ph", "Pd", "Ps"), ("Y/N",) * 3])
@pytest.mark.parametrize("doubles", [True, False])
def test_a_conditional_split_goes_by_the_game(codes, doubles, read, tmp_path):
    def chart_with(two, five, seven):
        text = TEXT.replace("pair 2,P", f"pair 2,{two}").replace("pair 5,Dh", f"pair 5,{five}")
        return read(text.replace("pair 7,P", f"pair 7,{seven}"))

    game, chart = Blackjack(decks=0, double_after_split=doubles), chart_with(*codes)
    plain = chart_with(*("PPP" if doubles else ("H", "Dh", "S")))
    assert torch.equal(tabulate(chart, game), tabulate(plain, game))
    assert grade(game, chart) == grade(game, plain)
    played = [
        match(game, each, games=3000, device="cpu", backend="torch") for each in (chart, plain)
    ]
    assert played[0].mean == played[1].mean
    assert Chart.read(game.make_solver().export(chart, tmp_path)) == chart != plain
    assert "Pd" in repr(chart) and ">Ps<" in chart._repr_html_()
    with pytest.raises(VecgameError, match="needs a game"):
        chart(View(*game.observations()))


REFUSALS = [
    (re.sub(r"pair (\w+)", r"\1,\1", SAME["transposed"]), "line 1: there are more names than"),
    (BARE, "line 20, row hard 13, column 2: H contradicts S on line 10"),
    (without("hand"), "line 1: found no header"),
    (re.sub("(?m)^.*?,", "", TEXT), "line 2: the plays have no label"),
    (re.sub("(?m)^.*?,", "", without("hand")), "line 1: found no header"),
    (TEXT.replace(",H", ",1"), "line 2, row hard 5, column 2: the play is the number 1"),
    (TEXT.replace("Ds", "B"), "line 24, row soft 18, column 3: unknown cell 'B'"),
    (TEXT.replace(",7,", ",sevn,", 1), "line 1: 'sevn' is not a dealer's card"),
    (TEXT + "10,2" + ",H" * 10, "line 38: unknown row '10,2'"),
    (TEXT.replace("hard 5", "08-May"), "line 2: a spreadsheet has made the date"),
    (TEXT.replace("hard 5,H", "hard 5,Y"), "line 2, row hard 5, column 2: Y answers whether"),
    (TEXT + "Surrender,9,10,A\n17,Rh,,", "line 39, row hard 17, column 9: Rh about surrender"),
    ((TEXT + f"Surrender\n{HEADER}\n16,R,R,R").replace(",", " "), "spaces do not show which"),
    (without("hard [5-8]"), "row hard 5, column 2: the row is missing"),
    (without("hard (1[7-9]|2.)"), "row hard 17, column 2: the row is missing"),
    (without("soft (19|2.)"), "row soft 19, column 2: the row is missing"),
    (without("pair .+"), "like all pair rows"),
    (re.sub(r"soft (\d+)", lambda n: f"soft {int(n[1]) - 10}", TEXT), "may count the ace as 1"),
    (re.sub("(?m)(?<=.)$", ",S", TEXT).replace("A,S", "A,K", 1), "king are one column"),
    (SAME["no kind field"].replace("H,3,hard 5", "?,3,hard 5"), "line 3, row hard 5, column 3"),
    ("\n".join(f"{a},{b},P" for a in UPCARDS for b in UPCARDS), "which field is the dealer's"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_what_cannot_be_known_is_refused_with_its_cause_and_an_example(text, cause, read):
    with pytest.raises(VecgameError, match=f"{re.escape(cause)}.*should look like this"):
        read(text)


def test_a_folder_is_a_chart_unless_it_is_a_run(tmp_path):
    assert not is_chart_folder(tmp_path) and not is_chart_folder(PLAIN)
    (tmp_path / "all.csv").write_text(TEXT)
    (tmp_path / "about.txt").write_text("My chart")
    assert is_chart_folder(tmp_path)
    assert Chart.read(tmp_path) == Chart.read(PLAIN)
    (tmp_path / "surrender.xlsx").touch()
    with pytest.raises(VecgameError, match=r"surrender\.xlsx may be part of the chart"):
        Chart.read(tmp_path)
    (tmp_path / "surrender.xlsx").unlink()
    (tmp_path / "surrender.csv").write_text("16,10")
    with pytest.raises(VecgameError, match=r"surrender\.csv, line 1: '16, 10' may change a play"):
        Chart.read(tmp_path)
    (tmp_path / "config.yaml").touch()
    assert not is_chart_folder(tmp_path)
