"""Saves lines of cells as people's programs do."""

import csv
import json

import openpyxl


def _csv(rng, path, lines):
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    delimiter, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    width = max(map(len, lines)) * (rng.random() < 0.5)  # a spreadsheet pads its lines
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=ending)
        writer.writerows([*line, *[""] * (width - len(line))] for line in lines)


def _markdown(rng, path, lines):
    def marked(cell):
        return rng.choice(["{}", "**{}**", "`{}`", "_{}_"]).format(cell) if cell else ""

    first, *rest = (f"| {' | '.join(map(marked, line))} |" if line else "" for line in lines)
    path.write_text("\n".join(["# My table", "", first, "|:--" * len(lines[0]) + "|", *rest]))


def _typed(cell):
    return int(cell) if cell.lstrip("-").isdigit() else cell or None


def _json(rng, path, lines):
    header, *rows = [[*map(_typed, line)] for line in lines if line]
    is_one_table = [] not in lines[:-1] and all(len(row) == len(header) for row in rows)
    if is_one_table and len(set(header)) == len(header):
        path.write_text(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))
    else:
        path.write_text(json.dumps([header, *rows], indent=1))


def _workbook(rng, path, lines):
    book, margin = openpyxl.Workbook(), [None] * rng.randrange(3)
    for line in lines:
        book.active.append([*margin, *map(_typed, line)])
    book.save(path)


_WRITERS = {"csv": _csv, "md": _markdown, "json": _json, "xlsx": _workbook}


def save(rng, path, lines, formats=tuple(_WRITERS)):
    """Write the lines in a random format, and return the file."""
    suffix = rng.choice(formats)
    _WRITERS[suffix](rng, path.with_suffix(f".{suffix}"), lines)
    return path.with_suffix(f".{suffix}")
