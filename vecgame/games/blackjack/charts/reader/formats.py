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
    import openpyxl  # which is slow to import

    with warnings.catch_warnings(action="ignore"):  # they are about styles
        sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
    if len(sheets) > MOST_SHEETS:
        raise VecgameError(f"a workbook may have at most {MOST_SHEETS} sheets")
    return [(sheet.title, _sheet_rows(sheet)) for sheet in sheets if sheet.sheet_state == "visible"]


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # programs state them wrongly, and cells outside would be lost
    for number, row in enumerate(islice(sheet.iter_rows(values_only=True), _EXCELS_ROWS), 1):
        if row:
            yield (
                f"row {number}",
                [*map(_text, (*row[:MOST_COLUMNS], *filter(None, row[MOST_COLUMNS:])))],
            )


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
    if not isinstance(item, dict):
        return False
    return all(
        _is_flat(x if may_have_lists and isinstance(x, list) else [x]) for x in item.values()
    )


def _is_flat(values: Any) -> bool:
    return not any(isinstance(value, dict | list) for value in values)


def _text(value: Any) -> str:
    return "" if value is None else str(value)
