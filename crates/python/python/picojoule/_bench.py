"""A rig's sensors, held open while a program runs."""

from __future__ import annotations

import json
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from . import _native, _torch
from ._breakdown import Breakdown, of_block
from ._command import Gpus, Path, filled, flags, gpus
from ._errors import InputError, PicojouleWarning, tell, warnings_of
from ._window import Window


@dataclass(frozen=True)
class Repeated:
    """What one call costs while calls follow each other without a pause, idle power included."""

    energy_j: float
    energy_low_j: float
    """With `energy_high_j`, a 95 % interval from the scatter between windows. The sensor's gain error comes on top."""
    energy_high_j: float
    time_s: float
    mean_w: float
    calls: int
    """How many are in the figures."""
    source: str
    origin: str
    warnings: tuple[PicojouleWarning, ...]


def _do_nothing() -> None:
    pass


class Bench:
    """Reads a rig's sensors in the background until it is closed. It makes no CUDA context, and locks no card.

    Args:
        rig: A rig file, or a simulated rig such as `"sim"`. Without one: the first GPU, through NVML.
        gpu: A card's CUDA index or UUID, a list of them, or `"all"`.
        meter: `"KIND:PORT"`, or a list of those. Without `rig` and `gpu`, no GPU is read.
        calibration: A `calibration.json` from `picojoule agree`, which corrects NVML.
        synchronize: What waits for the GPU at both ends of a window. `True` waits for PyTorch if it is in use,
            and `False` for nothing. For another library, give a function.
    """

    def __init__(
        self,
        rig: Path | None = None,
        gpu: Gpus | None = None,
        *,
        meter: str | Iterable[str] | None = None,
        calibration: Path | None = None,
        synchronize: bool | Callable[[], object] = True,
    ) -> None:
        if not callable(synchronize):
            synchronize = _torch.synchronize if synchronize else _do_nothing
        self._synchronize = synchronize
        self._calibration = calibration
        self._windows = _native.Windows(flags(rig=rig, gpu=gpus(gpu), meter=meter, calibration=calibration))
        # A meter is put back as it was found, even by a program that never closes its bench.
        self._close = weakref.finalize(self, self._windows.close)

    @property
    def shortest_window_s(self) -> float:
        """No shorter window has an energy on this rig."""
        return self._windows.shortest_s

    def window(self, name: str = "") -> Window:
        """A new window. Windows may nest, overlap and share a name, in any thread."""
        # Through a method, so that the window keeps its bench alive.
        return Window(name, self._open_window, self._synchronize)

    def _open_window(self) -> _native.Window:
        return self._windows.open()

    def repeat(self, function: Callable[[], object], *, tolerance: float = 0.02, timeout_s: float = 60) -> Repeated:
        """Calls `function` again and again, until the energy of one call is known.

        Args:
            function: Takes no arguments. It need not wait for the GPU.
            tolerance: The half-width of the interval that is good enough, as a share of the energy.
            timeout_s: After this long, a wider interval is returned with a warning.
        """
        if not (0 < tolerance < 1 and timeout_s > 0):
            cause = f"the tolerance is {tolerance}, and the timeout {timeout_s} s"
            raise InputError(cause, "Give a share such as tolerance=0.02, and a timeout_s above zero.", "usage")

        def work(calls: int) -> None:
            for _ in range(calls):
                function()
            self._synchronize()

        document = json.loads(self._windows.repeat(work, tolerance, timeout_s))
        repeated = filled(Repeated, document, warnings=warnings_of(document))
        tell(repeated.warnings)
        return repeated

    def breakdown(self, out: Path | None = None, *, gpu: int | None = None) -> AbstractContextManager[Breakdown]:
        """Profiles a `with` block of PyTorch code. Its result has each kernel's energy once the block has ended.

        Args:
            out: A new or empty folder, to keep the trace, the power and the report in.
            gpu: Of a bench on several cards, the one to break down. Without one, PyTorch's current device.
        """
        return of_block(self, out, gpu)

    def close(self) -> None:
        """Waits for the results of the windows that have closed, and frees the sensors."""
        self._close()

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
