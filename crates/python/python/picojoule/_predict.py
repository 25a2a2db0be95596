"""A launch's time, power and energy, without running it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._command import Path, filled, joined, run
from ._errors import PicojouleWarning, tell, warnings_of
from ._table import Table


@dataclass(frozen=True)
class Prediction:
    """One launch, with the whole board's power. Without a table, only the times are known."""

    kernel: str
    gpu: str
    origin: str | None
    """The table's."""
    time_s: float
    time_low_s: float
    time_high_s: float
    power_w: float | None
    energy_j: float | None
    energy_low_j: float | None
    energy_high_j: float | None
    coverage: float | None
    """The share of executed instructions that the table has a cost for."""
    bottleneck: str
    warnings: tuple[PicojouleWarning, ...]
    data: dict[str, Any] = field(repr=False, compare=False)
    """All that `picojoule predict --json` prints."""


def predict(
    file: Path,
    *,
    grid: int | Sequence[int],
    block: int | Sequence[int],
    args: Iterable[str] = (),
    kernel: str | None = None,
    table: Table | Path | None = None,
    device: Path | None = None,
    **options: Any,
) -> Prediction:
    """Predicts a launch, as `picojoule predict` does.

    Args:
        file: PTX, a `.cu` file, or a program that holds PTX.
        grid: Blocks.
        block: Threads in a block.
        args: One for each parameter, such as `"f32:2.5"` or `"buf:f32:1024=random"`.
        kernel: Its name, if the file has several.
        table: The costs. A `Table` is read again from its path.
        device: A card's profile, which alone gives the time only.
        options: The command's other flags, such as `shared=4096` or `clock="best"`.
    """
    costs = table.path if isinstance(table, Table) else table
    launch = {"grid": joined(grid), "block": joined(block), "arg": args, "kernel": kernel}
    document = run("predict", file, table=costs, device=device, **launch, **options)
    prediction = filled(Prediction, document, warnings=warnings_of(document), data=document)
    tell(prediction.warnings)
    return prediction
