"""A table of energy per instruction, and the sweep that makes one."""

from __future__ import annotations

import dataclasses
import difflib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _native
from ._command import Path, filled, run
from ._errors import InputError, PicojouleWarning, tell, warnings_of

if TYPE_CHECKING:
    import pandas
    import polars

_HARMLESS_FLAG = "power-capped"


@dataclass(frozen=True)
class Row:
    """What one thread's instruction costs, beyond what the card draws anyway."""

    id: str
    opcode: str
    status: str
    """`ok`, `free`, `unsupported` or `rejected`."""
    energy_pj: float | None
    ci_low_pj: float | None
    """With `ci_high_pj`, the 95 % interval."""
    ci_high_pj: float | None
    flags: tuple[str, ...]
    reason: str | None
    """Why it has no energy."""
    origin: str
    data: dict[str, Any] = field(repr=False, compare=False)
    """Every column of `table.csv`."""


class Table:
    """Energy per instruction. `Table.load` reads one, and `picojoule.sweep` measures one."""

    def __init__(self, data: dict[str, Any], path: Path) -> None:
        self.data = data
        """All of `table.json`."""
        self.path = path
        self.gpu: str = data["gpu"]
        self.origin: str = data["origin"]
        """`hardware`, `imported` or `simulated`."""
        self.verdict: str | None = data["verdict"] and data["verdict"]["text"]
        """Whether to use it, in a sentence or two."""
        self.warnings = warnings_of(data)
        self.rows = tuple(filled(Row, row, flags=tuple(row["flags"]), data=row) for row in data["rows"])
        if self.verdict and data["verdict"]["advice"] == "repeat":
            tell([PicojouleWarning(self.verdict, "table-spoiled")])

    @classmethod
    def load(cls, path: Path) -> Table:
        """Reads a run folder, a table file, or a shipped table such as `"rtx-3090"`."""
        return cls(json.loads(_native.load_table(path)), path)

    def _matches(self, name: str) -> list[Row]:
        by_id = [row for row in self.rows if row.id == name]
        return by_id or [row for row in self.rows if name == row.opcode or name in row.data["aliases"]]

    def __getitem__(self, name: str) -> Row:
        """The row with this id, or else the only one with this opcode, whether or not it has an energy."""
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            ids = ", ".join(row.id for row in matches)
            raise InputError(f"`{name}` has {len(matches)} rows", f"Name one of {ids}.", "several-rows")
        near = ", ".join(difflib.get_close_matches(str(name), [row.id for row in self.rows]))
        remedy = f"The nearest are {near}." if near else "`Table.rows` lists them."
        raise InputError(f"the table has no row `{name}`", remedy, "no-such-row")

    def cost(self, name: str) -> Row:
        """The same, but it always has an energy, which is 0 for a free instruction. A doubtful row gives a warning."""
        row = self[name]
        if row.status == "free":
            return dataclasses.replace(row, energy_pj=0.0, ci_low_pj=0.0, ci_high_pj=0.0)
        if row.energy_pj is None:
            cause = f"`{row.id}` has no energy: {row.reason or ', '.join(row.flags) or row.status}"
            raise InputError(cause, "Choose another row, or sweep this one on a card that has it.", "row-without-cost")
        doubts = [flag for flag in row.flags if flag != _HARMLESS_FLAG]
        if doubts:
            tell([PicojouleWarning(f"`{row.id}` is flagged {', '.join(doubts)}.", "row-flagged")])
        return row

    def to_pandas(self) -> pandas.DataFrame:
        """One line for each row, with every column. Needs pandas."""
        import pandas

        return pandas.DataFrame([row.data for row in self.rows])

    def to_polars(self) -> polars.DataFrame:
        """The same. Needs polars."""
        import polars

        return polars.from_dicts([row.data for row in self.rows], infer_schema_length=None)

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Table of {self.gpu}: {len(self)} rows, {self.origin}>"


def sweep(
    rig: Path | None = None,
    gpu: int | str | None = None,
    *,
    only: str | Iterable[str] | None = None,
    profile: str | None = None,
    out: Path | None = None,
    **options: Any,
) -> Table:
    """Measures one card's table, as `picojoule sweep` does. Each argument is that command's flag of the same name."""
    if str(gpu).lower() == "all" or "," in str(gpu):
        raise InputError("a table is of one card", "Run `picojoule sweep --gpu all` for several.", "one-gpu-only")
    document = run("sweep", rig=rig, gpu=gpu, only=only, profile=profile, out=out, **options)
    if "rows" not in document:
        cause = "the sweep ran, but these options give no single table"
        raise InputError(cause, "Read each run folder with `Table.load`.", "no-single-table")
    return Table.load(document["run"])
