"""Workbooks and JSON, and the limits on every kind of file."""

import json
import tracemalloc
import zipfile

import openpyxl
import pytest
from places import REFERENCE

from vecgame import Chart, Counter, VecgameError

PATH = REFERENCE / "chart_6d_h17_das_ls.csv"
HEADER, *LINES = (line.split(",") for line in PATH.read_text().splitlines())


def by_kind():
    nested = {}
    for row, *codes in LINES:
        kind, name = row.split()
        nested.setdefault(kind, {})[name] = dict(zip(HEADER[1:], codes, strict=True))
    return nested


def test_nested_json_and_a_sheet_for_each_kind_read_the_same(tmp_path):
    (tmp_path / "chart.json").write_text(json.dumps({"strategy": by_kind()}))
    book = openpyxl.Workbook()  # its first sheet stays empty
    for kind, rows in by_kind().items():
        sheet = book.create_sheet(f"{kind} hands")
        for line in [HEADER, *([name, *codes.values()] for name, codes in rows.items())]:
            sheet.append(line)
    book.save(tmp_path / "chart.xlsx")
    for name in "chart.json", "chart.xlsx":
        assert Chart.read(tmp_path / name) == Chart.read(PATH)


def test_a_title_may_be_merged_but_not_a_play(tmp_path):
    book = openpyxl.Workbook()
    for line in [["My chart"], HEADER, *LINES, ["Surrender", 9, 10, "A"], [14, "R"]]:
        book.active.append(line)
    book.active.merge_cells("A1:K1")
    book.save(tmp_path / "chart.xlsx")
    assert Chart.read(tmp_path / "chart.xlsx").cells[10][7:] == ("Rh", "H", "H")
    book.active.merge_cells("B40:D40")
    book.save(tmp_path / "chart.xlsx")
    with pytest.raises(VecgameError, match="row 40: 'R' is merged"):
        Chart.read(tmp_path / "chart.xlsx")


def test_a_formula_without_a_saved_value_is_no_blank(tmp_path):
    book = openpyxl.Workbook()
    for line in ["Stand at", 2, 3], [12, 3, "=B2-1"]:
        book.active.append(line)
    book.save(tmp_path / "plays.xlsx")
    with pytest.raises(VecgameError, match="cell C2 has a formula with no saved value"):
        Counter(indices=tmp_path / "plays.xlsx")


def test_index_plays_on_a_sheet_for_each_game_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for name, line in ("S17", [15, 10, 4, "S"]), ("H17", [15, "A", 5, "S"]):
        book.create_sheet(name).append(line)
    book.save(tmp_path / "plays.xlsx")
    with pytest.raises(VecgameError, match="sheet H17: 'h17' makes some plays depend on the rules"):
        Counter(indices=tmp_path / "plays.xlsx")


def test_a_cell_may_span_lines(tmp_path):
    (tmp_path / "plays.csv").write_text('hand,"Dealer\nupcard","True\ncount",play\nH16,10,>=0,S')
    assert [*map(str, Counter(indices=tmp_path / "plays.csv").plays)] == ["hard 16 v 10: S at >=0"]


def workbook_with(xml):
    def write(path):
        openpyxl.Workbook().save(path.with_name("empty.xlsx"))
        with (
            zipfile.ZipFile(path.with_name("empty.xlsx")) as empty,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in empty.namelist():
                archive.writestr(name, xml if name.endswith("sheet1.xml") else empty.read(name))

    return write


def sheet(rows):
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return f'<worksheet xmlns="{space}"><sheetData>{rows}</sheetData></worksheet>'


def text(content):
    return lambda path: path.write_text(content)


ENTITIES = '<!DOCTYPE w [<!ENTITY a "aaaaaaaa"><!ENTITY b "&a;&a;&a;&a;">]>'
REFUSALS = [
    ("a.xlsx", workbook_with(sheet(" " * 5_000_000)), "unpack to at most 4 MiB"),
    ("a.xlsx", workbook_with(sheet('<row><c r="XFD1"><v>1</v></c></row>')), "200 columns"),
    ("a.xlsx", workbook_with(sheet("<row><c><v>1</v></c></row>" * 5001)), "5000 lines"),
    ("a.xlsx", workbook_with(ENTITIES + sheet("<row><c><v>&b;</v></c></row>")), "not an .xlsx"),
    ("a.xlsx", text("hand,2,3"), "not an .xlsx workbook"),
    ("a.csv", text("1" * 100_000), "2000 characters"),
    ("a.json", text("[" * 100_000), "nested at most 8"),
    ("a.json", text("[" * 10 + "]" * 10), "nested at most 8"),
    ("a.json", text(json.dumps([{str(n): n} for n in range(9000)])), "200 columns"),
    ("a.json", text('{"16": "H", "16": "S"}'), "'16' has two values"),
    ("a.json", text('{"hard":\n{,}}'), "not valid JSON .*line 2"),
    ("a.json", text(json.dumps(["H"] * 100_000)), "256 KiB"),
]


@pytest.mark.parametrize(("name", "write", "cause"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_a_file_past_a_limit_is_refused_in_little_memory(name, write, cause, tmp_path):
    write(tmp_path / name)
    tracemalloc.start()
    try:
        for read in Chart.read, lambda path: Counter(indices=path):
            with pytest.raises(VecgameError, match=cause):
                read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()
