"""Writes the PTX beside it, without a GPU: `TRITON_DISABLE_LINE_INFO=1 python matmul.py`, with Triton 3.9.

The tile is a small one, in which the few instructions that have no row count the most.
"""
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(a, b, c, M, N, K, lda, ldb, ldc,
           BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    tile = tl.program_id(0)
    tiles_m = tl.cdiv(M, BM)
    per_group = GROUP * tl.cdiv(N, BN)
    first = tile // per_group * GROUP
    height = min(tiles_m - first, GROUP)
    rows = (first + tile % per_group % height) * BM + tl.arange(0, BM)
    columns = tile % per_group // height * BN + tl.arange(0, BN)
    depth = tl.arange(0, BK)
    left = a + (rows % M)[:, None] * lda + depth[None, :]
    right = b + depth[:, None] * ldb + (columns % N)[None, :]
    sums = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(0, tl.cdiv(K, BK)):
        rest = K - step * BK
        a_tile = tl.load(left, mask=depth[None, :] < rest, other=0.0)
        b_tile = tl.load(right, mask=depth[:, None] < rest, other=0.0)
        sums = tl.dot(a_tile, b_tile, sums)
        left += BK
        right += BK * ldb
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * ldc + columns[None, :], sums.to(tl.float16), mask=inside)


sizes = {"BM": 64, "BN": 64, "BK": 32, "GROUP": 8}
types = ["*fp16"] * 3 + ["i32"] * 6 + ["constexpr"] * 4
# What Triton notes by itself when it is launched on tensors of round sizes.
aligned = {(at,): [["tt.divisibility", 16]] for at in range(9)}
for arch in (90, 100):
    source = ASTSource(matmul, dict(zip(matmul.arg_names, types)), sizes, attrs=aligned)
    kernel = triton.compile(source, target=GPUTarget("cuda", arch, 32), options={"num_warps": 4, "num_stages": 3})
    with open(f"sm_{arch}.ptx", "w") as file:
        file.write(kernel.asm["ptx"])
