import math

import pytest
from pytest import approx

import picojoule

kernel_tuner = pytest.importorskip("kernel_tuner")
numpy = pytest.importorskip("numpy")

pytestmark = pytest.mark.filterwarnings("ignore:None of the tunable parameters")

# Kernel Tuner's C back end takes the time that a function returns, in milliseconds.
SOURCE = """
#include <unistd.h>
extern "C" float nap(int unit_us) {
    usleep(NAPS * unit_us);
    return CLAIMED * NAPS * unit_us / 1000.0f;
}
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tune(bench, **parameters):
    from picojoule.kernel_tuner import EnergyObserver

    how = {"lang": "C", "quiet": True, "iterations": 1, "objective": "energy_j", "objective_higher_is_better": False}
    observers = [EnergyObserver(bench)]
    return kernel_tuner.tune_kernel("nap", SOURCE, 1, [numpy.int32(100_000)], parameters, observers=observers, **how)


@pytest.mark.filterwarnings("ignore:The launches did not keep")
def test_each_configuration_gets_its_energy(sim):
    with sim.window() as whole:
        results, outcome = tune(sim, NAPS=[2, 1], CLAIMED=[1])
    assert len(results) == 2
    for result in results:
        assert result["power_w"] == approx(whole.mean_w, rel=0.05)
        assert result["energy_j"] == approx(0.1 * result["NAPS"] * whole.mean_w, rel=0.05)
    assert outcome["best_config"]["NAPS"] == 1


def test_launches_that_do_not_fill_their_time_are_named(sim):
    with pytest.warns(picojoule.PicojouleWarning) as told:
        results, _ = tune(sim, NAPS=[1], CLAIMED=[20, 0.5])
    energies_j = {result["CLAIMED"]: result["energy_j"] for result in results}
    assert energies_j[20] == math.inf
    assert math.isfinite(energies_j[0.5])
    assert {"window-too-short", "launches-too-short"} <= {getattr(each.message, "code", "") for each in told}
