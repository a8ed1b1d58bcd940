"""The cells that the stages of reading a chart pass on."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Entry:
    """One cell as it was written."""

    place: str  # such as "line 7", after the name of the file if there are several
    heading: str  # "hard", "soft", "pair", "surrender", or "" if there is none
    label: str
    column: str
    text: str
    dealer: str = ""  # the name that `column` was written as
    rows: tuple[str, ...] = ()  # what `label` stands for, once `hands` has worked that out

    @property
    def where(self) -> str:
        row = self.rows[0] if len(self.rows) == 1 else self.label
        return f"{self.place}, row {row}, column {self.column}"


Block: TypeAlias = list[Entry]
"""The cells of one part of a chart, such as its soft totals."""
