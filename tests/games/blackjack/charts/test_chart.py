"""Charts: how they play, and the files that they are read from."""

import re

import pytest
import torch
from places import REFERENCE

from vecgame import Blackjack, TwentyOne, VecgameError, View, match
from vecgame.games.blackjack import Chart
from vecgame.policy import tabulate

PATH = REFERENCE / "chart_6d_h17_das_ls.csv"
TEXT = PATH.read_text()
HEADER, *LINES = TEXT.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "mine.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Chart.read(path)

    return read


def each_line(change):
    return "\n".join(",".join(change(line.split(","))) for line in TEXT.splitlines())


def renamed(soft, pair):
    text = re.sub(r"soft (\d+)", lambda found: soft.format(int(found[1]) - 11), TEXT)
    return re.sub(r"pair (\w+)", lambda found: pair.format(found[1]), text)


def merged(low, high):
    text = re.sub(r"hard ([678]|19|2[01]),.*\n", "", TEXT)
    return text.replace("hard 5", low).replace("hard 18", high)


def in_sections(soft, pairs):
    text = TEXT.replace("soft 13", f"{soft}\nsoft 13").replace("pair 2", f"{pairs}\npair 2")
    return re.sub(r"(hard|soft|pair) ", "", text)


VARIANTS = {
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "utf-16 without a bom": TEXT.encode("utf-16-be"),
    "windows-1252": merged("5\u20138", "18\u201321").encode("cp1252"),
    "windows-1252 with one dash": merged("5\u20138", "18+").encode("cp1252"),
    "windows-1252 with one umlaut": TEXT.replace("hand", "Spieler \u00e4").encode("cp1252"),
    "windows-1252 with one no-break space": TEXT.replace(" ", "\u00a0", 1).encode("cp1252"),
    "a title in windows-1251": f"Стратегия\n{TEXT}".encode("cp1251"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "semicolons": "sep=;\n" + renamed("A,{}", "{0},{0}").replace(",", ";"),
    "upper case": TEXT.upper(),
    "lower case": TEXT.lower(),
    "spaces": TEXT.replace(",", " ,\u00a0"),
    "quotes": each_line(lambda cells: [f'"{cell}"' for cell in cells]),
    "title": f"Dealer hits soft 17, 6 decks; 3:2\n\n{TEXT}",
    "legend": f"{TEXT}\nH,Hit\nS,Stand\nSaved in 2024",
    "empty rows": TEXT.replace("\n", "\n,,,,,,,,,,\n\n"),
    "empty columns": each_line(lambda cells: ["", *cells, "", ""]),
    "no corner": TEXT.removeprefix("hand,"),
    "numbered lines": "\n".join([f",{HEADER}", *(f"{n},{line}" for n, line in enumerate(LINES))]),
    "rows reversed": "\n".join([HEADER, *reversed(LINES)]),
    "columns reversed": each_line(reversed),
    "repeated row": TEXT + LINES[3],
    "T": TEXT.replace("pair 10", "TT").replace(",10,", ",T,"),
    "F for a face card": TEXT.replace(",10,", ",F,"),
    "11 for an ace": TEXT.replace(",A\n", ",11\n"),
    "A7 and 88": renamed("A{}", "{0}{0}"),
    "quoted A,7 and 8,8": renamed('"A,{}"', '"{0},{0}"'),
    "bare A,7 and 8,8": renamed("A,{}", "{0},{0}"),
    "A-7 and 8-8": renamed("A-{}", "{0}-{0}"),
    "bare totals": TEXT.replace("hard ", ""),
    "D and R": TEXT.replace("Dh", "D").replace("Rh", "R"),
    "R on 8,8": TEXT.replace("Rp", "R"),
    "words": TEXT.replace(",H", ",Hit").replace(",P", ",Split").replace("Ds", "Double/Stand"),
    "ranges": merged("5-8", "18+"),
    "ranges in words": merged("8 or less", "hard 18 and up"),
    "ranges with signs": merged("<9", "≥18"),
    "soft range": re.sub("soft 21.*\n", "", TEXT).replace("soft 20", "A,9+"),
    "pair range": re.sub("pair 3.*\n", "", TEXT).replace("pair 2", "2,2-3,3"),
    "no 21": re.sub(r"\w+ 21.*\n", "", TEXT),
    "headings": in_sections("Soft totals", "Pairs"),
    "three headers": in_sections(HEADER.replace("hand", "Soft"), HEADER.replace("hand", "Pairs")),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIANTS)
def test_a_chart_reads_the_same_however_it_was_saved(name, read):
    assert read(VARIANTS[name]) == Chart.read(PATH)


FAULTS = [
    (TEXT.replace("hard 9,H,Dh", "hard 9,H,X"), "line 6, row hard 9, column 3: unknown cell 'X'"),
    (TEXT.replace("hard 9,H,Dh", "hard 9,H,"), "row hard 9, column 3: the cell is missing"),
    (TEXT.replace("hard 9,H,Dh", "hard 9,H"), "row hard 9, column A: the cell is missing"),
    (TEXT.replace("hard 9,H", "hard 9,H,H"), "row hard 9: there are more cells than columns"),
    (TEXT.replace("hard 9,H", "hard 9,P"), "row hard 9, column 2: P splits, but only a pair can"),
    (re.sub("soft 18.*\n", "", TEXT), "row soft 18, column 2: the row is missing"),
    (each_line(lambda cells: cells[:-1]), "row hard 5, column A: the column is missing"),
    (TEXT + "17+" + ",S" * 10, "line 38, row hard 17, column A: S contradicts Rs on line 14"),
    (TEXT.replace("hard 16", "hard 61"), "line 13: unknown row 'hard 61'"),
    ("\n".join(LINES), "found no header"),
    ("", "it is empty"),
    (bytes(range(256)), "does not look like text"),
    (b"PK\x03\x04", "save it as CSV"),
    (TEXT * 300, "at most 256 KiB"),
]


@pytest.mark.parametrize(("content", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_a_fault_is_named_with_its_place(content, cause, read):
    with pytest.raises(VecgameError, match=rf"mine\.csv: .*{re.escape(cause)}"):
        read(content)


def test_a_path_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(VecgameError, match=r"cannot read the chart .*absent\.csv"):
        Chart.read(tmp_path / "absent.csv")
    with pytest.raises(VecgameError, match="cannot write the chart"):
        Chart.read(PATH).write(tmp_path)


@pytest.mark.parametrize("path", sorted(REFERENCE.glob("chart_*.csv")), ids=lambda path: path.stem)
def test_what_is_written_is_what_was_read(path, tmp_path):
    Chart.read(path).write(tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_text() == path.read_text()
    assert (Chart.read(path) == Chart.read(PATH)) == (path == PATH)


def choice(chart, total, soft, pair, upcard, legal):
    observation = torch.tensor([[total, soft, pair, upcard, upcard == 11]], dtype=torch.int16)
    mask = torch.tensor([[letter in legal for letter in "SHDPR"]])
    return "SHDPR"[chart(View(observation, mask)).argmax()]


@pytest.mark.parametrize(
    ("hand", "upcard", "legal", "action"),
    [
        ((11, 0, 0), 6, "SHD", "D"),
        ((11, 0, 0), 6, "SH", "H"),
        ((18, 1, 0), 6, "SH", "S"),
        ((16, 0, 0), 10, "SHDR", "R"),
        ((16, 0, 0), 10, "SHD", "H"),
        ((17, 0, 0), 11, "SH", "S"),
        ((16, 0, 1), 11, "SHDPR", "R"),
        ((16, 0, 1), 11, "SHDP", "P"),
        ((16, 0, 1), 11, "SHD", "H"),
        ((16, 0, 1), 10, "SHDR", "R"),  # 8,8 that may not split is hard 16
        ((16, 0, 1), 6, "SHD", "S"),
        ((4, 0, 1), 6, "SHD", "H"),
        ((12, 1, 1), 6, "SHD", "H"),
        ((12, 1, 1), 6, "SP", "P"),
        ((13, 1, 0), 6, "S", "S"),  # a split ace
    ],
)
def test_a_cell_falls_back_on_what_is_legal(hand, upcard, legal, action):
    assert choice(Chart.read(PATH), *hand, upcard, legal) == action


def test_a_row_for_soft_12_is_kept(read, tmp_path):
    chart = read(TEXT + "soft 12,H,H,H,H,D,H,H,H,H,H")
    assert choice(chart, 12, 1, 1, 6, "SHD") == "D"
    chart.write(tmp_path / "copy.csv")
    assert Chart.read(tmp_path / "copy.csv") == chart != Chart.read(PATH)


@pytest.mark.parametrize("code", ["S", "H", "P", "Dh", "Ds", "Rh", "Rs", "Rp"])
def test_no_cell_plays_an_illegal_action(code, read):
    totals = code.replace("P", "H").replace("p", "h")
    lines = HEADER, "4+" + f",{totals}" * 10, "soft 12+" + f",{totals}" * 10
    chart = read("\n".join([*lines, "pair 2+" + f",{code}" * 10]))
    game = Blackjack(late_surrender=True, resplit_aces=True, double_on="9-11")
    assert (tabulate(chart, game) * game.observations()[1]).sum(1).eq(1).all()


def test_a_chart_refuses_a_game_that_it_does_not_fit():
    chart, open_cards = Chart.read(PATH), Blackjack(decks=0, dealer_shows="total")
    wide = open_cards.make_solver().policies()["basic"]
    for policy, game, cause in (
        (chart, open_cards, "needs game.dealer_shows=upcard"),
        (wide, Blackjack(), "needs game.dealer_shows=total"),
        (chart, TwentyOne(), "cannot play"),
    ):
        with pytest.raises(VecgameError, match=cause):
            policy.check(game)
        with pytest.raises(VecgameError, match=cause):
            match(game, policy, games=1000, device="cpu", backend="torch")
