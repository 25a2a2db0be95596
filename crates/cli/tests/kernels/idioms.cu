// Ways of writing a kernel whose time follows from its bytes or its operations.
#include <cuda_fp16.h>
#include <mma.h>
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

KERNEL marked(const float *in, float *out, float *marks, int every) {
    int at = GLOBAL_X;
    if (at % every == 0) marks[at / every] = in[at];
    out[at] = 2 * in[at];
}

KERNEL stencil(const float *in, float *out, int n) {
    int at = GLOBAL_X, x = at % n, y = at / n;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[at] = in[at - 1] + in[at + 1] + in[at - n] + in[at + n];
}

KERNEL transposed(const float *in, float *out, int n) { out[GLOBAL_X] = in[GLOBAL_X % n * n + GLOBAL_X / n]; }

KERNEL triangle(const float *in, float *out, int n) {
    size_t row = blockIdx.x;
    for (int i = threadIdx.x; i <= blockIdx.x % n; i += blockDim.x) out[row * n + i] = in[row * n + i];
}

KERNEL scores(const float *queries, const float *keys, float *out, int n, int is_causal) {
    int at = GLOBAL_X, key = at % n, query = at / n % n, head = at / n / n;
    if (is_causal && key > query) return;
    float sum = 0;
    for (int i = 0; i < 64; i++) sum += queries[(head * n + query) * 64 + i] * keys[(head * n + key) * 64 + i];
    out[at] = sum;
}

KERNEL forgotten_f(float *values, int trips) {
    float value = values[GLOBAL_X];
    for (int i = 0; i < trips; i++) value = value * 0.99 + 0.1;
    values[GLOBAL_X] = value;
}

template <class T> __device__ void block_sum(const T *in, T *out) {
    __shared__ T sum;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, in[GLOBAL_X]);
    __syncthreads();
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
KERNEL sum_of_reals(const float *in, float *out) { block_sum(in, out); }
KERNEL sum_of_integers(const int *in, int *out) { block_sum(in, out); }

KERNEL private_bins(const unsigned char *in, int *out, int n) {
    int bins[256] = {};
    for (int i = GLOBAL_X; i < n; i += gridDim.x * blockDim.x) bins[in[i]]++;
    out[GLOBAL_X] = bins[threadIdx.x];
}

KERNEL seldom(const float *in, float *out) {
    float value = in[GLOBAL_X];
    if (value > 0.9f)
        for (int i = 0; i < 4096; i++) value = value * value + 0.1f;
    out[GLOBAL_X] = value;
}

KERNEL channels_last(const float *in, float *out, int channels, int pixels) {
    int at = GLOBAL_X, channel = at / pixels, pixel = at % pixels, image = blockIdx.y * channels * pixels;
    if (channel < channels) out[image + pixel * channels + channel] = in[image + at];
}

KERNEL mix_channels(const float *in, float *out, int channels, int pixels) {
    int at = GLOBAL_X, pixel = at % pixels, image = at / pixels / channels;
    float sum = 0;
    for (int channel = 0; channel < channels; channel++) sum += in[(image * channels + channel) * pixels + pixel];
    out[at] = sum;
}

KERNEL shared_heads(const float *in, float *out, int group, int length) {
    const float *own = in + (size_t)(blockIdx.y * (gridDim.x / group) + blockIdx.x / group) * length;
    float sum = 0;
    for (int i = threadIdx.x; i < length; i += blockDim.x) sum += own[i];
    out[blockIdx.y * gridDim.x + blockIdx.x] = sum;
}

KERNEL lower_rows(const float *in, float *out, int n) {
    for (int row = GLOBAL_X / 32; row < n; row += gridDim.x * 8) {
        float sum = 0;
        for (int i = threadIdx.x % 32; i <= row; i += 32) sum += in[(size_t)row * n + i];
        atomicAdd(out + row, sum);
    }
}

KERNEL by_block(float *first, float *second) { (blockIdx.y ? first : second)[GLOBAL_X] *= 2; }

KERNEL by_lane(const float *first, const float *second, float *out) {
    out[GLOBAL_X] = (threadIdx.x & 1 ? first : second)[GLOBAL_X / 2];
}

__constant__ float codebook[16];
KERNEL looked_up(const unsigned *in, float *out, int mask) {
    float sum = 0;
    for (int digit = 0; digit < 8; digit++) sum += codebook[in[GLOBAL_X] >> 4 * digit & mask];
    out[GLOBAL_X] = sum;
}

KERNEL over_and_over(const float *in, float *out, int passes, int rows) {
    float sum = 0;
    for (int pass = 0; pass < passes; pass++)
        for (int row = 0; row < rows; row++) sum = sum * 0.9f + in[(blockIdx.x * rows + row) * 256 + threadIdx.x];
    out[GLOBAL_X] = sum;
}

KERNEL after_a_header(const float *in, float *out, int rows) {
    float sum = in[0];
    if (threadIdx.x >= 32)
        for (int row = 0; row < rows; row++) sum += in[(blockIdx.x * rows + row) * 256 + threadIdx.x];
    out[GLOBAL_X] = sum;
}

KERNEL in_turns(float *values, int trips) {
    float value = values[GLOBAL_X];
    for (int turn = 0; turn < 8; turn++) {
        if (threadIdx.x / 32 == turn)
            for (int i = 0; i < trips; i++) value = value * value + 0.5f;
        __syncthreads();
    }
    values[GLOBAL_X] = value;
}

KERNEL roomy_stack(float *out, int trips, int used) {
    float stack[256], sum = 0;
    for (int i = 0; i < used; i++) stack[i] = i * threadIdx.x;
    for (int i = 0; i < trips; i++) sum += stack[i & (used - 1)];
    out[GLOBAL_X] = sum;
}

KERNEL late_conflicts(float *out, int trips, int from) {
    __shared__ volatile float tile[8192];
    float sum = 0;
    for (int i = 0; i < trips; i++) sum += tile[i < from ? threadIdx.x : 32 * threadIdx.x];
    out[GLOBAL_X] = sum;
}

KERNEL fragments(const signed char *in, int *out, int trips) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, signed char, row_major> left;
    fragment<matrix_b, 16, 16, 16, signed char, col_major> right;
    fragment<accumulator, 16, 16, 16, int> sums;
    load_matrix_sync(left, in, 16);
    load_matrix_sync(right, in, 16);
    fill_fragment(sums, 0);
    for (int i = 0; i < trips; i++) mma_sync(sums, left, right, sums);
    store_matrix_sync(out, sums, 16, mem_row_major);
}
