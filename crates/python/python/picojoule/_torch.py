"""Waits for PyTorch's kernels, if the program uses PyTorch."""

import sys


def synchronize() -> None:
    """Never imports PyTorch, starts CUDA or makes a context, as any of these would change what the cards draw."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return
    has_context = getattr(sys.modules["torch"]._C, "_cuda_hasPrimaryContext", None)
    if has_context is None:
        cuda.synchronize()
        return
    for index in range(cuda.device_count()):
        if has_context(index):
            cuda.synchronize(index)
