from . import cuda


def _cuda_hasPrimaryContext(index):
    return index in cuda.contexts
