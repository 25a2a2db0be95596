"""The energy of Python code on NVIDIA GPUs, and picojoule's tables and predictions.

import picojoule

with picojoule.Bench() as bench:
    with bench.window("step") as window:
        train_one_step()
print(window.energy_j, window.time_s)
"""

from ._bench import Bench, Repeated
from ._breakdown import Breakdown, Part, breakdown
from ._errors import Error, HardwareError, InputError, PicojouleWarning
from ._native import VERSION as __version__
from ._predict import Prediction, predict
from ._table import Row, Table, sweep
from ._window import Card, Source, Window

__all__ = [
    "Bench",
    "Breakdown",
    "Card",
    "Error",
    "HardwareError",
    "InputError",
    "Part",
    "PicojouleWarning",
    "Prediction",
    "Repeated",
    "Row",
    "Source",
    "Table",
    "Window",
    "__version__",
    "breakdown",
    "predict",
    "sweep",
]
