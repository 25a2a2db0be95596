"""Times opening and closing a window on all GPUs. `cargo bench --bench window` runs this on the stand-ins."""

from __future__ import annotations

import contextlib
import io
import statistics
import time
from collections.abc import Callable

import picojoule

WINDOWS = 2000
# Spreads the windows over many of the sensors' updates.
PAUSE_S = 0.002


def show(name: str, open_and_close: Callable[[], None]) -> None:
    times_us = []
    for _ in range(WINDOWS):
        began = time.perf_counter()
        open_and_close()
        times_us.append(1e6 * (time.perf_counter() - began))
        time.sleep(PAUSE_S)
    slow_us = statistics.quantiles(times_us, n=100)[-1]
    print(f"  {name:10} median {statistics.median(times_us):6.0f} µs, 99th percentile {slow_us:6.0f} µs")


def time_picojoule() -> None:
    # Windows that are kept cost the background thread a result each.
    kept: list[picojoule.Window] = []

    def open_and_close() -> None:
        with bench.window("step") as window:
            kept.append(window)

    with picojoule.Bench(gpu="all", synchronize=False) as bench:
        with bench.window() as first:
            time.sleep(1.5)
        began = time.perf_counter()
        cards = len(first.cards)
        print(f"{cards} card(s). The result comes {time.perf_counter() - began:.2f} s after the window's end.")
        show("picojoule", open_and_close)


def time_zeus() -> None:
    try:
        from zeus.monitor import ZeusMonitor
    except ImportError:
        print("  Zeus is not installed")
        return
    monitor = ZeusMonitor(cpu_indices=[])

    def open_and_close() -> None:
        monitor.begin_window("step", sync_execution=False)
        monitor.end_window("step", sync_execution=False)

    with contextlib.redirect_stderr(io.StringIO()):
        show("Zeus", open_and_close)


if __name__ == "__main__":
    time_picojoule()
    time_zeus()
