"""`cargo test --workspace --test python` runs these on two stand-in cards. The first has a meter in TESTBED_RIG."""

import os
import pathlib
import subprocess
import sys

import pytest

import picojoule

TESTS = pathlib.Path(__file__).parent


@pytest.fixture(scope="session")
def repository():
    return TESTS.parents[2]


@pytest.fixture(scope="session")
def rig():
    return os.environ["TESTBED_RIG"]


@pytest.fixture(scope="session")
def sim():
    with picojoule.Bench(rig="sim") as bench:
        yield bench


@pytest.fixture
def with_torch():
    """The environment of a program that has the stand-in for PyTorch. Its contexts end with its process."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(TESTS / "standin"), os.environ["PYTHONPATH"]])}


@pytest.fixture
def run_with_torch(with_torch, tmp_path):
    """Runs a function of programs.py. Any warning of picojoule's that it does not expect fails it."""

    def run(name):
        words = [sys.executable, str(TESTS / "programs.py"), name]
        done = subprocess.run(words, env=with_torch, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr

    return run
