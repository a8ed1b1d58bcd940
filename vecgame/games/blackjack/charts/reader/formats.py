"""Has a library turn each kind of file into rows of text cells."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias

from vecgame.checks import VecgameError, first_line
from vecgame.games.blackjack.charts.reader import conditions, labels, plays

Rows: TypeAlias = Iterator[tuple[str, list[str]]]
"""The place of each row, such as "line 7", and its cells."""

MOST_SHEETS, MOST_COLUMNS = 20, 200
_MOST_UNPACKED_BYTES, _EXCELS_ROWS, _DEEPEST_JSON = 4 << 20, 1 << 20, 8
_TOO_DEEP = f"JSON may be nested at most {_DEEPEST_JSON} levels deep"


def delimited(text: str, delimiter: str) -> Rows:
    """The rows of CSV, or with bars those of a Markdown table."""
    if delimiter in "| ":  # only a spreadsheet's cell may span lines, so drop a lone quotation mark
        text = re.sub(r'(?m)^([^"\r\n]*)"([^"\r\n]*\r?)$', r"\1\2", text)
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield f"line {reader.line_num}", cells


def without_markup(rows: Rows) -> Rows:
    """The rows with the text that Markdown shows for each cell."""
    from markdown_it import MarkdownIt  # which is slow to import

    markdown = MarkdownIt()

    def shown(cell: str) -> str:
        parts = markdown.parseInline(cell)[0].children or []
        return "".join(part.content for part in parts if part.type in ("text", "code_inline"))

    return ((place, [*map(shown, cells)]) for place, cells in rows)


def workbook(data: bytes) -> list[tuple[str, Rows]]:
    """The title and the rows of each visible sheet of an .xlsx file."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > _MOST_UNPACKED_BYTES:
            raise VecgameError(f"a workbook may unpack to at most {_MOST_UNPACKED_BYTES >> 20} MiB")
    from openpyxl.reader.excel import ExcelReader  # which is slow to import

    with warnings.catch_warnings(action="ignore"):  # they are about styles
        (reader := ExcelReader(io.BytesIO(data), read_only=True, data_only=True)).read()
    if len(reader.wb.worksheets) > MOST_SHEETS:
        raise VecgameError(f"a workbook may have at most {MOST_SHEETS} sheets")
    xml = {each.name: reader.archive.read(at.target) for each, at in reader.parser.find_sheets()}
    sheets = (sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible")
    return [(each.title, _sheet_rows(each, xml[each.title].decode("latin-1"))) for each in sheets]


def _sheet_rows(sheet: Any, xml: str) -> Rows:
    """openpyxl gives a blank for an unsaved formula or a merged cell, so the `xml` shows those."""
    sheet.reset_dimensions()  # programs state them wrongly, and cells outside would be lost
    if formula := re.search(r'<c r="(\w+)"(?![^<>]*"str")[^<>]*><f[^<]*</f>(?!<v>[^<])', xml):
        raise VecgameError(f"cell {formula[1]} has a formula with no saved value; save it in Excel")
    merged = {*re.findall(r'mergeCell ref="(\w+):', xml)}
    for number, row in enumerate(islice(sheet.iter_rows(), _EXCELS_ROWS), 1):
        cells = [_text(c.value) for at, c in enumerate(row) if at < MOST_COLUMNS or c.value]
        for at, text in enumerate(cells[:MOST_COLUMNS]):
            is_play = text and (plays.play(text) or conditions.is_condition(text))
            if is_play and row[at].coordinate in merged and any(map(labels.is_name, cells[:at])):
                raise VecgameError(f"row {number}: {text!r} is merged; write it in each cell")
        if row:
            yield f"row {number}", cells


def from_json(text: str) -> Rows:
    """A list or an object of flat objects is a table. The keys around it become headings."""
    try:
        parsed = json.loads(text, object_pairs_hook=_unique_keys, parse_int=str)
    except RecursionError:
        raise VecgameError(_TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise VecgameError(f"this is not valid JSON ({first_line(error)})") from None
    return _json_rows(parsed, "", ["$"])


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise VecgameError(f"the key {key[:40]!r} has two values in one object")
    return found


def _json_rows(value: Any, key: str, path: list[str]) -> Rows:
    place = "".join(path)
    if len(path) > _DEEPEST_JSON:
        raise VecgameError(_TOO_DEEP)
    if not isinstance(value, dict | list):
        yield place, [f"{key}: {value}"]
    elif isinstance(value, list) and _is_flat(value):
        yield place, [*filter(None, [key]), *map(_text, value)]
    else:
        yield place, [key]
        is_list = isinstance(value, list)
        items = dict(enumerate(value)) if is_list else dict(value)
        if all(_is_record(item, is_list) for item in items.values()):
            names = [*{name: None for item in items.values() for name in item}]
            yield place, names if is_list else ["hand", *names]
            for label, item in items.items():
                cells = [_text(item.get(name)) for name in names]
                yield f"{place}[{label!r}]", cells if is_list else [str(label), *cells]
            return
        for label, item in items.items():
            yield from _json_rows(item, "" if is_list else str(label), [*path, f"[{label!r}]"])


def _is_record(item: Any, may_have_lists: bool) -> bool:
    return isinstance(item, dict) and all(
        _is_flat(x if may_have_lists and isinstance(x, list) else [x]) for x in item.values()
    )


def _is_flat(values: Any) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def _text(value: Any) -> str:
    return "" if value is None else str(value)
