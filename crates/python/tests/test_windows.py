import concurrent.futures
import contextlib
import os
import subprocess
import sys
import time

import pytest
from pytest import approx

import picojoule
from picojoule import PicojouleWarning


def rest(bench, seconds):
    with bench.window() as window:
        time.sleep(seconds)
    return window


def test_nested_windows_add_up(sim):
    with sim.window("epoch") as outer:
        steps = [rest(sim, 0.25), rest(sim, 0.3)]
    assert outer.origin == "simulated"
    assert 30 < outer.mean_w < 120
    assert outer.energy_low_j < outer.energy_j < outer.energy_high_j
    assert outer.energy_j == approx(outer.mean_w * outer.time_s)
    between_s = outer.time_s - sum(step.time_s for step in steps)
    assert sum(step.energy_j for step in steps) + between_s * outer.mean_w == approx(outer.energy_j, rel=0.005)
    assert repr(outer).startswith("<Window 'epoch': ")


def test_a_window_that_is_too_short_has_no_figure_and_says_so(sim):
    with sim.window() as window:
        pass
    with pytest.warns(PicojouleWarning) as told:
        assert window.energy_j is None
    assert "too short, as it needs 0.2 s" in str(told[0].message)
    assert told[0].filename == __file__
    assert window.mean_w is None
    assert {warning.code for warning in window.warnings} == {"window-too-short"}


def test_a_meter_on_the_cables_never_stands_in_for_the_board(repository, tmp_path):
    text = (repository / "rigs/sim.toml").read_text()
    text = text.replace('point = "board"', 'point = "cables"').replace(', "eps1"]', "]")
    (tmp_path / "rig.toml").write_text(text)
    with picojoule.Bench(tmp_path / "rig.toml") as bench:
        assert bench.shortest_window_s == 1
        window = rest(bench, 0.25)
    with pytest.warns(PicojouleWarning):
        assert window.energy_j is None
    assert window.sources["pmd-usb:simulated"].energy_j > 0


def test_a_slow_sensor_needs_longer_windows():
    with picojoule.Bench("sim:rtx-3090") as bench:
        assert bench.shortest_window_s == 3


def measure_with_mishap(path, text, mishap):
    path.write_text(f"{text}\n[[simulation.mishaps]]\nfor_s = 1000\n{mishap}\n")
    with picojoule.Bench(path) as bench:
        return rest(bench, 1.5)


@pytest.mark.filterwarnings("ignore::picojoule.PicojouleWarning")
def test_the_sensor_checks_hold(repository, tmp_path):
    text = (repository / "rigs/sim-h100.toml").read_text()
    mishaps = {
        "sensor-frozen": "kind = 'stuck-sensor'\nat_s = 1.5",
        "sensor-impossible": "kind = 'wrong-reading'\nat_s = 1.5\nsize = 9000",
        "sensor-gaps": "kind = 'nvml-errors'\nat_s = 1.5\nsize = 1",
        "others-work": "kind = 'other-process'\nat_s = 0\nsize = 40",
    }
    with concurrent.futures.ThreadPoolExecutor(len(mishaps)) as pool:
        jobs = {code: pool.submit(measure_with_mishap, tmp_path / code, text, it) for code, it in mishaps.items()}
    for code, job in jobs.items():
        window = job.result()
        assert code in [warning.code for warning in window.warnings]
        assert window.source.shared if code == "others-work" else window.energy_j is None


@pytest.mark.filterwarnings("ignore:.*gap.s., under a tenth")
def test_a_meter_alone_needs_no_gpu(rig):
    with picojoule.Bench(meter=f"pmd2:{os.path.dirname(rig)}/meter") as bench:
        window = rest(bench, 2)
    assert window.data["gpu"] is None
    assert list(window.sources) == [window.source.name]
    assert 30 < window.mean_w < 200


def test_repeating_gives_one_calls_share(sim):
    idle = rest(sim, 0.3)
    once = sim.repeat(lambda: time.sleep(0.002), tolerance=0.5)
    assert once.calls > 4
    assert once.time_s >= 0.002
    assert once.energy_j == approx(idle.mean_w * once.time_s, rel=0.05)
    assert once.energy_low_j < once.energy_j < once.energy_high_j


def test_repeating_says_when_time_ran_out_and_passes_errors_on(sim):
    with pytest.warns(PicojouleWarning, match="Allow more time"):
        sim.repeat(lambda: time.sleep(0.002), tolerance=1e-9, timeout_s=0.1)
    with pytest.raises(ZeroDivisionError):
        sim.repeat(lambda: 1 / 0)
    with pytest.raises(picojoule.InputError):
        sim.repeat(print, tolerance=2)


def test_an_error_in_the_block_closes_the_window_and_is_not_hidden():
    def fail_after_the_first():
        if calls:
            raise RuntimeError("a sticky CUDA error")
        calls.append(1)

    calls = []
    with picojoule.Bench("sim", synchronize=fail_after_the_first) as bench:
        with pytest.raises(KeyError), bench.window() as window:
            raise KeyError
    assert window.time_s > 0


@contextlib.contextmanager
def refused(code):
    with pytest.raises(picojoule.InputError) as caught:
        yield
    assert caught.value.code == code
    assert caught.value.remedy


def test_misuse_is_refused():
    with picojoule.Bench("sim") as bench:
        window = bench.window()
        with refused("window-unopened"):
            print(window.energy_j)
        window.open()
        with refused("window-open"):
            print(window.energy_j)
        with refused("window-reused"):
            window.open()
    window.close()
    with refused("bench-closed"):
        print(window.energy_j)
    with refused("bench-closed"):
        bench.window().open()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"rig": "no-such.toml"}, "unreadable-rig"),
        ({"rig": "--help"}, "unreadable-rig"),
        ({"gpu": "first"}, "usage"),
        ({"gpu": 7}, "gpu-no-such-gpu"),
        ({"gpu": [0, 0]}, "gpu-listed-twice"),
        ({"meter": "pmd3:/dev/null"}, "usage"),
    ],
)
def test_bad_arguments_get_the_commands_diagnosis(arguments, code):
    with refused(code):
        picojoule.Bench(**arguments)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_neither_hangs_nor_harms_the_bench(sim):
    pid = os.fork()
    if pid == 0:
        try:
            with refused("bench-forked"):
                sim.window().open()
            sim.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0
    assert rest(sim, 0.25).energy_j > 0


def test_a_box_without_a_gpu_is_a_hardware_error():
    program = "import picojoule; picojoule.Bench()"
    without = dict(os.environ)
    del without["PICOJOULE_STANDIN_SOCKET"]
    done = subprocess.run([sys.executable, "-c", program], env=without, capture_output=True, text=True)
    assert "HardwareError" in done.stderr
    assert "remedy: " in done.stderr
