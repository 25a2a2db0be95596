"""The little of PyTorch that picojoule meets. Its kernels run on the stand-in libcuda, and queue as PyTorch's do."""

from . import _C, cuda, profiler

__all__ = ["_C", "cuda", "profiler", "randn"]
__version__ = "stand-in"


class Tensor:
    def __init__(self, index):
        self.index = index

    def __matmul__(self, other):
        cuda.context(self.index).launch("gemm")
        return self

    def relu(self):
        cuda.context(self.index).launch("relu")
        return self


def randn(*_, device):
    index = int(device.partition(":")[2] or 0)
    cuda.context(index)
    return Tensor(index)
