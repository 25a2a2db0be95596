import json
import pickle
import signal
import subprocess
import sys
import time

import pytest
from pytest import approx

import picojoule

SAXPY = ["f32:2", "buf:f32:1048576=random", "buf:f32:1048576=random"]


def command(*words, **how):
    return subprocess.run([sys.executable, "-m", "picojoule", *words], capture_output=True, text=True, **how)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    only = ["fma.rn.f32", "mov.b32", "fma.rn.f32x2", "atom.shared.add.u32"]
    return picojoule.sweep("sim", only=only, budget="40s", out=tmp_path_factory.mktemp("sweep") / "run")


def test_a_sweep_gives_a_table_that_loads_again(table):
    assert table.origin == "simulated"
    fma = table.cost("fma.rn.f32")
    assert 0 < fma.ci_low_pj < fma.energy_pj < fma.ci_high_pj
    assert picojoule.Table.load(f"{table.path}/table.json").rows == table.rows


def test_lookups(table):
    assert table.cost("atom.relaxed.cta.shared.add.u32").id == "atom.shared.add.u32"
    assert table.cost("mov.b32").energy_pj == 0
    assert table["fma.rn.f32x2"].status == "unsupported"
    assert "fma.rn.f32" in table
    with pytest.raises(picojoule.InputError, match="sm_100"):
        table.cost("fma.rn.f32x2")
    with pytest.raises(picojoule.InputError, match="The nearest are fma.rn.f32"):
        table.cost("fma.f32")


def test_an_opcode_with_several_rows_is_not_guessed():
    with pytest.raises(picojoule.InputError, match="Name one of .*-dram"):
        picojoule.Table.load("h200").cost("ld.global.b32")


def test_a_doubtful_row_warns(table):
    rows = [{**table["fma.rn.f32"].data, "flags": ["off-clock"]}]
    with pytest.warns(picojoule.PicojouleWarning, match="off-clock"):
        picojoule.Table({**table.data, "rows": rows}, table.path).cost("fma.rn.f32")


def test_the_data_frame_is_the_tables_file(table):
    pandas = pytest.importorskip("pandas")
    frame = table.to_pandas().set_index("id")
    stored = pandas.read_csv(f"{table.path}/table.csv").set_index("id")
    assert list(frame.energy_pj) == approx(list(stored.energy_pj), rel=1e-3, nan_ok=True)


def test_the_same_in_polars(table):
    pytest.importorskip("polars")
    assert table.to_polars()["energy_pj"].to_list() == [row.energy_pj for row in table]


@pytest.mark.filterwarnings("ignore::picojoule.PicojouleWarning")
def test_a_prediction_is_the_commands(repository):
    file = repository / "examples/saxpy.ptx"
    found = picojoule.predict(file, grid=(4096, 1), block=256, args=SAXPY, table=picojoule.Table.load("rtx-3090"))
    flags = [f"--arg={argument}" for argument in SAXPY]
    printed = command("predict", file, "--grid=4096", "--block=256", "--table=rtx-3090", "--json", *flags)
    assert found.data == json.loads(printed.stdout)
    assert found.energy_low_j < found.energy_j < found.energy_high_j
    assert picojoule.predict(file, grid=1, block=32, args=SAXPY, device="a100-pcie-40gb").energy_j is None


def test_an_error_is_the_commands_and_survives_pickling():
    with pytest.raises(picojoule.InputError) as caught:
        picojoule.predict("-nowhere.ptx", grid=1, block=1, table="rtx-3090")
    printed = command("predict", "--grid=1", "--block=1", "--table=rtx-3090", "--", "-nowhere.ptx")
    assert printed.returncode == 2
    assert printed.stderr == f"error: {pickle.loads(pickle.dumps(caught.value))}\n"


def test_the_command_reaches_cuda_through_its_worker(repository):
    launch = ["--grid=1", "--block=2", "--arg=f32:2", "--arg=buf:f32:2=3", "--arg=buf:f32:2=1"]
    done = command("run", repository / "examples/saxpy.ptx", "--json", *launch)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["buffers"][-1]["values"] == [7, 7]


def test_ctrl_c_stops_a_sweep_and_reaches_python(tmp_path):
    # A shell's background job inherits an ignored SIGINT, and Python then installs no handler.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    program += "import picojoule; picojoule.sweep(only='add.f32', gpu=1, out='run')"
    child = subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while not (tmp_path / "run/plateaus.csv").exists() and child.poll() is None:
        time.sleep(0.05)
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
    assert not (tmp_path / "run/table.json").exists()
    assert json.loads((tmp_path / "run/run.json").read_text())["command_line"][:2] == ["picojoule", "sweep"]
