// Ways of writing a kernel whose time follows from its bytes or its operations.
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define GLOBAL_X (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL copy(const float *in, float *out) { out[GLOBAL_X] = in[GLOBAL_X]; }

KERNEL batched(const float **in, float **out, int n) {
    const float *from = in[blockIdx.y];
    float *to = out[blockIdx.y];
    for (int i = GLOBAL_X; i < n; i += gridDim.x * blockDim.x) to[i] = from[i];
}

KERNEL persistent(const float *in, float *out, int *next, int tiles) {
    __shared__ int shared_tile;
    while (true) {
        if (threadIdx.x == 0) shared_tile = atomicAdd(next, 1);
        __syncthreads();
        int tile = shared_tile;
        __syncthreads();
        if (tile >= tiles) break;
        for (int i = threadIdx.x; i < 4096; i += 256) out[tile * 4096 + i] = in[tile * 4096 + i];
    }
}

KERNEL append(const float *in, float *out, int *count) { out[atomicAdd(count, 1)] = in[GLOBAL_X]; }

KERNEL bit_reversed(const float *in, float *out) { out[GLOBAL_X] = in[__brev(GLOBAL_X) >> 6]; }

KERNEL power(const double *in, double *out) { out[GLOBAL_X] = pow(in[GLOBAL_X], in[0]); }

KERNEL add_by_retrying(const float *in, int *sum) {
    int found = *sum, expected;
    do {
        expected = found;
        found = atomicCAS(sum, expected, __float_as_int(in[GLOBAL_X] + __int_as_float(expected)));
    } while (found != expected);
}

KERNEL halves(half2 *values, int trips) {
    half2 own[8], factor = values[0], term = values[1];
    for (int i = 0; i < 8; i++) own[i] = values[GLOBAL_X + i];
    for (int trip = 0; trip < trips; trip++)
        for (int i = 0; i < 8; i++) own[i] = __hfma2(own[i], factor, term);
    for (int i = 0; i < 8; i++) values[GLOBAL_X + i] = own[i];
}

KERNEL primes(int *out) {
    unsigned number = 2 * GLOBAL_X + 3, divisor = 3;
    while (divisor * divisor <= number && number % divisor) divisor += 2;
    out[GLOBAL_X] = divisor;
}

KERNEL gather(const int *at, const float *in, float *out) { out[GLOBAL_X] = in[at[GLOBAL_X]]; }

KERNEL clamped(const int *at, const float *in, float *out) { out[GLOBAL_X] = in[min(max(at[GLOBAL_X], 0), 67108863)]; }

KERNEL by_a_real(const float *at, const float *in, float *out) { out[GLOBAL_X] = in[(int)(at[GLOBAL_X] * 67108864.f)]; }
