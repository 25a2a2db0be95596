// Small kernels that each time one habit of a card's memory. The profile h100-sxm takes its constants from them.
#define KERNEL extern "C" __global__ void

__device__ inline unsigned global_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline unsigned threads() { return gridDim.x * blockDim.x; }

__device__ inline unsigned mixed(unsigned x) {
    x *= 0x9E3779B1u;
    x ^= x >> 15;
    x *= 0x85EBCA77u;
    return x ^ (x >> 13);
}

// The same word for the same `i`, with no order among them.
__device__ inline unsigned hashed(unsigned i, unsigned words) { return __umulhi(mixed(i), words); }

// A sum that hardly ever has this value keeps its loads alive, and costs no store.
__device__ inline void keep(unsigned* out, unsigned sum) {
    if (sum == 0x12345) out[0] = sum;
}

KERNEL empty(unsigned* out) {
    if (global_x() == 0xffffffffu) out[0] = 1;
}

KERNEL one_store(unsigned* out, unsigned mask) { out[global_x() & mask] = global_x(); }

KERNEL one_copy(unsigned* out, const unsigned* in, unsigned mask) { out[global_x() & mask] = in[global_x() & mask]; }

// The chases read zeros.
KERNEL chase_l1(unsigned* out, const unsigned* in, int hops) {
    unsigned at = 0;
    for (int i = 0; i < hops; i++) at = in[at];
    out[blockIdx.x] = at;
}

KERNEL chase(unsigned* out, const unsigned* in, unsigned lines, int hops) {
    unsigned at = 0, step = blockIdx.x * 7919;
    for (int i = 0; i < hops; i++) {
        at = __ldcg(in + 32 * (size_t)((step + at) % lines));
        step += 1031;
        if (step >= lines) step %= lines;
    }
    out[blockIdx.x] = at;
}

KERNEL read16(unsigned* out, const uint4* in, unsigned count, int passes) {
    unsigned sum = 0;
    for (int pass = 0; pass < passes; pass++) {
        for (unsigned i = (global_x() + pass * 77824u) % threads(); i < count; i += threads()) {
            uint4 words = __ldcg(in + i);
            sum ^= words.x ^ words.y ^ words.z ^ words.w;
        }
    }
    keep(out, sum);
}

KERNEL read_stride(unsigned* out, const unsigned* in, unsigned stride, unsigned count) {
    unsigned sum = 0;
    for (unsigned i = global_x(); i < count; i += threads()) sum ^= in[(size_t)i * stride];
    keep(out, sum);
}

KERNEL write_stride(unsigned* out, unsigned stride, unsigned count) {
    for (unsigned i = global_x(); i < count; i += threads()) out[(size_t)i * stride] = i;
}

KERNEL read_random(unsigned* out, const unsigned* in, unsigned words, unsigned count) {
    unsigned sum = 0;
    for (unsigned i = global_x(); i < count; i += threads()) sum ^= in[hashed(i, words)];
    keep(out, sum);
}

KERNEL write_random(unsigned* out, unsigned words, unsigned count) {
    for (unsigned i = global_x(); i < count; i += threads()) out[hashed(i, words)] = i;
}

KERNEL add_random(unsigned* out, unsigned words, unsigned count) {
    for (unsigned i = global_x(); i < count; i += threads()) atomicAdd(out + hashed(i, words), i);
}

KERNEL add_stream(unsigned* out, unsigned mask, unsigned count) {
    for (unsigned i = global_x(); i < count; i += threads()) atomicAdd(out + (i & mask), i);
}

KERNEL write16(uint4* out, unsigned count, int passes) {
    unsigned own = mixed(global_x());
    for (int pass = 0; pass < passes; pass++) {
        for (unsigned i = global_x(); i < count; i += threads()) __stcg(out + i, make_uint4(own, own + pass, own ^ i, own * 3));
    }
}

// With a `mask` of 0, each thread has a word of its own.
KERNEL shared_add(unsigned* out, unsigned mask, int trips) {
    __shared__ unsigned sums[1024];
    unsigned state = mixed(global_x());
    for (int i = 0; i < trips; i++) {
        atomicAdd(sums + (mask ? (state >> 20) & mask : threadIdx.x), 1);
        state = state * 1664525u + 1013904223u;
    }
    __syncthreads();
    out[global_x()] = sums[threadIdx.x];
}
