"""Programs that use PyTorch, or its stand-in. The first argument names one."""

import os
import sys
import warnings

import pytest
import torch
from pytest import approx

import picojoule

RIG = os.environ["TESTBED_RIG"]


def multiply(matrix, times):
    for _ in range(times):
        matrix @ matrix


def queued_work():
    matrix = torch.randn(8, 8, device="cuda")
    with picojoule.Bench(RIG) as bench:
        once = bench.repeat(lambda: matrix @ matrix, tolerance=0.05)
        calls = round(2.5 / once.time_s)
        # What is queued before a window is not its work.
        multiply(matrix, calls // 4)
        with bench.window() as window:
            multiply(matrix, calls)
    print(once, window, window.sources)
    assert window.mean_w > 150
    assert window.energy_j == approx(calls * once.energy_j, rel=0.1)
    assert window.source.name.startswith("pmd2:")
    # The stand-in's NVML reads 5 % and 3 W low.
    nvml = window.sources["nvml-instant"]
    assert nvml.energy_low_j < 0.95 * window.energy_j - 3 * window.time_s < nvml.energy_high_j
    assert list(torch.cuda.contexts) == [0]


def second_card():
    matrix = torch.randn(8, 8, device="cuda:1")
    with picojoule.Bench() as first, picojoule.Bench(gpu="all") as both:
        with both.breakdown(gpu=1) as parts, first.window() as missed, both.window() as window:
            multiply(matrix, 400)
        with pytest.raises(picojoule.InputError, match="its kernels are on GPU 1"), first.breakdown():
            multiply(matrix, 10)
    print(window, window.cards)
    resting, working = window.cards
    assert working.energy_j > 1.5 * resting.energy_j
    assert parts.energy_j == approx(working.energy_j, rel=0.1)
    assert window.energy_j == approx(resting.energy_j + working.energy_j)
    with pytest.warns(picojoule.PicojouleWarning, match="also ran on GPU 1"):
        assert missed.energy_j == approx(resting.energy_j, rel=0.05)
    assert list(torch.cuda.contexts) == [1]


def two_kernels():
    matrix = torch.randn(8, 8, device="cuda")
    with picojoule.Bench(RIG) as bench:
        with bench.breakdown("kept") as parts, bench.window() as window:
            for _ in range(3):
                multiply(matrix, 60)
                for _ in range(100):
                    matrix.relu()
            with pytest.raises(picojoule.InputError, match="has not ended"):
                print(parts.kernels)
    print(window, parts.kernels)
    assert {kernel.name: kernel.calls for kernel in parts.kernels} == {"gemm": 180, "relu": 300}
    gemm, relu = parts.kernels
    assert gemm.energy_j / gemm.time_s > 1.1 * relu.energy_j / relu.time_s
    assert gemm.energy_j + relu.energy_j == approx(window.energy_j, rel=0.1)
    assert picojoule.breakdown(trace="kept/trace.json", power="kept/power").kernels == parts.kernels


if __name__ == "__main__":
    warnings.simplefilter("error", picojoule.PicojouleWarning)
    # On a busy machine, the emulated meter is now and then late.
    warnings.filterwarnings("ignore", ".*gap.s., under a tenth")
    globals()[sys.argv[1]]()
