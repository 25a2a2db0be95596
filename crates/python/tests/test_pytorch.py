import importlib.util
import subprocess
import sys

import pytest

import picojoule


def test_a_window_waits_for_queued_kernels_and_agrees_with_repeating(run_with_torch):
    run_with_torch("queued_work")


def test_cards_add_up_and_work_on_an_unread_card_is_named(run_with_torch):
    run_with_torch("second_card")


def test_a_block_is_broken_down_by_kernel(run_with_torch):
    run_with_torch("two_kernels")


def test_gpu_check_has_a_step_for_pytorch(repository, rig, with_torch, tmp_path):
    script = [repository / "scripts/gpu-check", "--binary", "/bin/true", "--python", sys.executable]
    words = [*script, "--short", "--rig", rig, "--out", tmp_path, "pytorch"]
    done = subprocess.run(words, env=with_torch, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " s  passed" in done.stdout
    assert "J by the breakdown" in done.stdout


@pytest.mark.skipif(importlib.util.find_spec("torch") is not None, reason="PyTorch is installed")
def test_a_breakdown_without_pytorch_says_so(sim):
    with pytest.raises(picojoule.InputError, match="PyTorch is not installed"), sim.breakdown():
        pass


def test_the_real_pytorch_has_what_is_called_and_is_left_unstarted(sim):
    torch = pytest.importorskip("torch")
    with sim.window():
        torch.ones(8) @ torch.ones(8)
    assert not torch.cuda.is_initialized()
    assert torch.version.cuda is None or callable(torch._C._cuda_hasPrimaryContext)
