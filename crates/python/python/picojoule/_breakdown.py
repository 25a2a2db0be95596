"""The energy of each kernel of a real program."""

from __future__ import annotations

import contextlib
import pathlib
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _torch
from ._command import Path, filled, run
from ._errors import HardwareError, InputError, PicojouleWarning, tell, warnings_of

if TYPE_CHECKING:
    import pandas

    from ._bench import Bench

# The steps from and to rest line the trace's clock up with the sensor's.
_REST_S = 1.0


@dataclass(frozen=True)
class Kernel:
    """All calls of one kernel, or of a group that always ran together, with the board's energy while they ran."""

    name: str
    calls: int
    time_s: float
    energy_j: float | None
    energy_low_j: float | None
    energy_high_j: float | None
    basis: str
    """How its energy was found."""
    data: dict[str, Any] = field(repr=False, compare=False)


class Breakdown:
    """Energy by kernel. `picojoule.breakdown` and `Bench.breakdown` make one."""

    def __init__(self) -> None:
        self._data: dict[str, Any] | None = None

    def _fill(self, **options: Any) -> None:
        self._data = run("breakdown", **options)
        tell(self.warnings)

    @property
    def data(self) -> dict[str, Any]:
        """All that `picojoule breakdown --json` prints, with the totals by operator and by range."""
        if self._data is None:
            raise InputError("the block has not ended", "Ask for its figures after the `with` block.", "block-open")
        return self._data

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The dearest first."""
        return tuple(filled(Kernel, kernel, data=kernel) for kernel in self.data["kernels"])

    @property
    def warnings(self) -> tuple[PicojouleWarning, ...]:
        """Why a figure is missing, or may be off."""
        return warnings_of(self.data)

    def to_pandas(self) -> pandas.DataFrame:
        """One line for each kernel. Needs pandas."""
        import pandas

        return pandas.DataFrame(self.data["kernels"])


def breakdown(*, trace: Path | None = None, power: Path | None = None, **options: Any) -> Breakdown:
    """Shares a program's energy out among its kernels, as `picojoule breakdown` does.

    Args:
        trace: From PyTorch's `export_chrome_trace`, or Nsight Systems.
        power: A power log of the same time, or a folder from `picojoule monitor`.
        options: The command's other flags, such as `out`, or `ncu` and `table` in place of the two above.
    """
    result = Breakdown()
    result._fill(trace=trace, power=power, **options)
    return result


def _profiler() -> Any:
    try:
        import torch.profiler
    except ImportError as error:
        remedy = "Install it, or give another profiler's trace to `picojoule.breakdown`."
        raise InputError("PyTorch is not installed", remedy, "no-pytorch") from error
    if not torch.cuda.is_available():
        raise HardwareError("PyTorch sees no GPU", "Check `torch.cuda.is_available()` and `nvidia-smi`.", "no-gpu")
    kinds = torch.profiler.ProfilerActivity
    return torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA])


@contextlib.contextmanager
def _folder(out: Path | None) -> Iterator[pathlib.Path]:
    if out is None:
        with tempfile.TemporaryDirectory(prefix="picojoule-") as temporary:
            yield pathlib.Path(temporary)
        return
    folder = pathlib.Path(out)
    if folder.is_file() or folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is already in use", "Name a new or empty folder.", "occupied")
    yield folder


@contextlib.contextmanager
def of_block(bench: Bench, out: Path | None) -> Iterator[Breakdown]:
    profiler = _profiler()
    result = Breakdown()
    with _folder(out) as folder:
        _torch.synchronize()
        recording = bench._windows.record(folder / "power")
        try:
            time.sleep(_REST_S)
            with profiler:
                yield result
                _torch.synchronize()
            time.sleep(_REST_S)
        finally:
            recording.finish()
        profiler.export_chrome_trace(str(folder / "trace.json"))
        result._fill(trace=folder / "trace.json", power=folder / "power", out=out and folder / "breakdown")
