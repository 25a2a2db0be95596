"""The energy of each kernel of a real program."""

from __future__ import annotations

import contextlib
import json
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
class Part:
    """A kernel, a group of kernels that always ran together, an operator or a range."""

    name: str
    calls: int
    time_s: float
    energy_j: float | None
    """The board's, while its kernels ran. `None` where it could only be split off by a guess."""
    energy_low_j: float
    energy_high_j: float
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
        """All that `picojoule breakdown --json` prints."""
        if self._data is None:
            raise InputError("the block has not ended", "Ask for its figures after the `with` block.", "block-open")
        return self._data

    def _parts(self, kind: str) -> tuple[Part, ...]:
        return tuple(filled(Part, part, data=part) for part in self.data[kind])

    @property
    def kernels(self) -> tuple[Part, ...]:
        """The dearest first."""
        return self._parts("kernels")

    @property
    def operators(self) -> tuple[Part, ...]:
        """By the innermost operator that launched each kernel."""
        return self._parts("operators")

    @property
    def ranges(self) -> tuple[Part, ...]:
        """By each annotated range, such as one of `torch.profiler.record_function`."""
        return self._parts("ranges")

    @property
    def energy_j(self) -> float:
        """Of the kernels and the time between them, from the first launch to the end of the last."""
        return float(self.data["energy_j"])

    @property
    def time_s(self) -> float:
        """From the first launch to the end of the last."""
        return float(self.data["time_s"])

    @property
    def origin(self) -> str:
        """`hardware`, `imported` or `simulated`."""
        return str(self.data["origin"])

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


def _card(recording: pathlib.Path, gpu: int | None) -> tuple[pathlib.Path, int | None]:
    """The folder with one card's power, and that card's number in the trace."""
    import torch

    summary = json.loads((recording / "monitor.json").read_text())
    if "cards" in summary:
        index = torch.cuda.current_device() if gpu is None else gpu
        if all(card["index"] != index for card in summary["cards"]):
            raise InputError(f"the bench does not read GPU {index}", "Name one that it does with `gpu`.", "gpu-unread")
        return recording / f"gpu{index}", index
    if summary["gpu_uuid"] is None:
        return recording, gpu
    # Another card's kernels would be fitted to this one's power.
    for index in range(torch.cuda.device_count()):
        uuid = getattr(torch.cuda.get_device_properties(index), "uuid", None)
        if uuid is None:
            # Older releases of PyTorch give none.
            return recording, summary["rig"]["gpu"].get("index", gpu)
        if summary["gpu_uuid"] == f"GPU-{uuid}":
            return recording, index
    raise InputError("PyTorch does not see the bench's card", "Open the bench on the card that it uses.", "gpu-unread")


@contextlib.contextmanager
def of_block(bench: Bench, out: Path | None, gpu: int | None) -> Iterator[Breakdown]:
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
        power, trace_gpu = _card(folder / "power", gpu)
        result._fill(
            trace=folder / "trace.json",
            power=power,
            trace_gpu=trace_gpu,
            calibration=bench._calibration,
            out=out and folder / "breakdown",
        )
