"""An observer that gives Kernel Tuner each configuration's energy.

with picojoule.Bench() as bench:
    tune_kernel(..., observers=[EnergyObserver(bench)], objective="energy_j", objective_higher_is_better=False)
"""

from __future__ import annotations

import math
import time
from typing import Any

from kernel_tuner.observers.observer import BenchmarkObserver

from ._bench import Bench
from ._errors import PicojouleWarning, tell
from ._window import Window

__all__ = ["EnergyObserver"]

# Kernel Tuner counts launches from the time of the first few, and later ones are often quicker.
_SPARE_TIME = 1.25
# Launches that take this much longer than their own time have left the GPU idle in between.
_MOST_SLOWDOWN = 1.25


class _Continuous(BenchmarkObserver):
    """Watches while Kernel Tuner repeats one configuration for `continuous_duration` seconds."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.continuous_duration = _SPARE_TIME * bench._windows.steady_load_s
        # Kernel Tuner puts the configuration's results so far here.
        self.results: dict[str, Any] = {}

    def before_start(self) -> None:
        self.began_s = time.perf_counter()
        self.window = Window("", self.bench._windows.open_steady, lambda: None).open()

    def after_finish(self) -> None:
        self.window.close()
        self.took_s = time.perf_counter() - self.began_s

    def get_results(self) -> dict[str, float]:
        power_w = self.window.mean_w
        if power_w is None:
            # Kernel Tuner can rank no `None`, and would take a NaN for the best.
            return {"power_w": math.inf, "energy_j": math.inf}
        launch_s = self.results["time"] / 1000
        due_s = launch_s * math.ceil(self.continuous_duration / launch_s)
        if self.took_s > _MOST_SLOWDOWN * due_s:
            text = "The launches did not keep the GPU busy, so their energy is too low. Tune on a larger problem."
            tell([PicojouleWarning(text, "launches-too-short")])
        return {"power_w": power_w, "energy_j": power_w * launch_s}


class EnergyObserver(BenchmarkObserver):
    """Adds `power_w` and `energy_j`, for one launch with idle power included, to each configuration's results.

    Both are infinite, with a warning that says why, where the bench has no figure.
    """

    def __init__(self, bench: Bench) -> None:
        self.continuous_observer = _Continuous(bench)

    def get_results(self) -> dict[str, float]:
        return {}
