// Kernels that a model of time is easily wrong about. Most come in pairs that must take about as long.
#define KERNEL extern "C" __global__ void
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL copy(const float *in, float *out) { out[THREAD] = in[THREAD]; }

KERNEL through_pointers(const float *const *in, float *out) { out[THREAD] = in[0][THREAD]; }

KERNEL after_a_wait(const float *in, volatile float *out) {
    for (int tries = 0; out[0] < 1 && tries < 100000; tries++) {}
    out[THREAD + 1] = in[THREAD];
}

KERNEL unless_equal(const float *in, float *out) {
    float value = in[THREAD];
    if (value == in[0]) for (int k = 0; k < 2000; k++) value = value * value + 1;
    out[THREAD] = value;
}

KERNEL strided(const float *in, float *out) { out[THREAD] = in[32 * THREAD]; }

KERNEL wrapped(const float *in, float *out) { out[THREAD] = in[THREAD % 100000]; }

KERNEL chase(const int *next, int *out) {
    int at = THREAD;
    for (int k = 0; k < 1000; k++) at = ((volatile const int *)next)[at];
}

KERNEL chase_kept(const int *next, int *out) {
    int at = THREAD;
    for (int k = 0; k < 1000; k++) at = ((volatile const int *)next)[at];
    out[THREAD] = at;
}

KERNEL atomics(const float *in, float *out) {
#pragma unroll 1
    for (int k = 0; k < 16; k++) atomicAdd(out, in[THREAD] + k);
}

KERNEL atomics_unrolled(const float *in, float *out) {
#pragma unroll
    for (int k = 0; k < 16; k++) atomicAdd(out, in[THREAD] + k);
}

KERNEL small_array(const unsigned *in, unsigned *out) {
    unsigned counts[4] = {};
#pragma unroll 1
    for (int k = 0; k < 100; k++) counts[in[THREAD + k] & 3]++;
    for (int k = 0; k < 4; k++) out[THREAD + k] = counts[k];
}

KERNEL banks(const float *in, float *out, int stride) {
    __shared__ volatile float tile[1024];
    float sum = 0;
    for (int k = 0; k < 1000; k++) sum += tile[threadIdx.x % 32 * stride];
    out[THREAD] = sum;
}

KERNEL ragged(const int *trips, float *out) {
    float value = out[THREAD];
#pragma unroll 1
    for (int k = 0; k < trips[THREAD]; k++) value = value * value + 1;
    out[THREAD] = value;
}

KERNEL busy(const float *in, float *out) {
    float value = in[THREAD];
    for (int k = 0; k < 1000; k++) value = value * value + 1;
    out[THREAD] = value;
}

// Ten passes over so many words.
KERNEL passes(const float *in, float *out, int words) {
    float sum = 0;
    for (int pass = 0; pass < 10; pass++)
        for (int at = THREAD; at < words; at += gridDim.x * blockDim.x) sum += __ldcg(in + at);
    out[THREAD] = sum;
}
