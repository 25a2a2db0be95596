// Kernels that predictions are scored on and were not developed on. Their buffers hold random values.
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

__device__ inline int global_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int global_y() { return blockIdx.y * blockDim.y + threadIdx.y; }

__device__ inline float normal_share(float x) { return 0.5f * erfcf(-0.70710678f * x); }

KERNEL option_price(float* calls, float* puts, const float* spots, const float* strikes, const float* years) {
    int i = global_x();
    float spot = 5 + 25 * spots[i], strike = 1 + 99 * strikes[i], time = 0.25f + 9 * years[i];
    float spread = 0.3f * sqrtf(time), upper = (logf(spot / strike) + 0.065f * time) / spread;
    float owed = strike * expf(-0.02f * time), call = spot * normal_share(upper) - owed * normal_share(upper - spread);
    calls[i] = call;
    puts[i] = call - spot + owed;
}

// Each point's nearest centre, in 16 dimensions that lie in planes of `count` values.
KERNEL nearest_centre(int* labels, const float* points, const float* centres, int count, int centre_count) {
    int i = global_x(), best = 0;
    float own[16], least = 1e4f;
#pragma unroll
    for (int axis = 0; axis < 16; axis++) own[axis] = points[axis * count + i];
    for (int centre = 0; centre < centre_count; centre++) {
        float squares = 0;
#pragma unroll
        for (int axis = 0; axis < 16; axis++) {
            float apart = own[axis] - centres[16 * centre + axis];
            squares += apart * apart;
        }
        best = squares < least ? centre : best;
        least = fminf(least, squares);
    }
    labels[i] = best;
}

// The input is two pixels wider and taller than the output.
KERNEL sobel(unsigned char* out, const unsigned char* in, int width) {
    int x = global_x(), y = global_y(), pitch = width + 2;
    const unsigned char *top = in + y * pitch + x, *middle = top + pitch, *bottom = middle + pitch;
    int across = top[2] + 2 * middle[2] + bottom[2] - top[0] - 2 * middle[0] - bottom[0];
    int down = bottom[0] + 2 * bottom[1] + bottom[2] - top[0] - 2 * top[1] - top[2];
    out[y * width + x] = min(abs(across) + abs(down), 255);
}

KERNEL max_pool(float* out, const float* in, int width) {
    int x = global_x(), y = global_y();
    const float* corner = in + 4 * y * width + 2 * x;
    out[y * width + x] = fmaxf(fmaxf(corner[0], corner[1]), fmaxf(corner[2 * width], corner[2 * width + 1]));
}

KERNEL adam_step(float* weights, float* means, float* squares, const float* gradients, int count) {
    for (int i = global_x(); i < count; i += gridDim.x * blockDim.x) {
        float gradient = gradients[i], mean = 0.9f * means[i] + 0.1f * gradient;
        float square = 0.99f * squares[i] + 0.01f * gradient * gradient;
        means[i] = mean;
        squares[i] = square;
        weights[i] = 0.99f * weights[i] - 1e-3f * mean * rsqrtf(square + 1e-8f);
    }
}

// Sorts two keys for each thread of a block.
KERNEL bitonic_sort(unsigned* out, const unsigned* in) {
    __shared__ unsigned keys[2048];
    unsigned t = threadIdx.x, half = blockDim.x, first = 2 * half * blockIdx.x;
    keys[t] = in[first + t];
    keys[t + half] = in[first + t + half];
    for (unsigned size = 1; size <= half; size *= 2) {
        for (unsigned span = size; span > 0; span /= 2) {
            __syncthreads();
            unsigned at = 2 * t - (t & (span - 1)), a = keys[at], b = keys[at + span];
            bool falls = t & size;
            keys[at] = falls ? max(a, b) : min(a, b);
            keys[at + span] = falls ? min(a, b) : max(a, b);
        }
    }
    __syncthreads();
    out[first + t] = keys[t];
    out[first + t + half] = keys[t + half];
}

// Additions, rotations and exclusive ors, as in a stream cipher.
KERNEL scramble(uint4* out, const uint4* in, int rounds) {
    uint4 s = in[global_x()];
    for (int round = 0; round < rounds; round++) {
        s.x += s.y, s.w = __funnelshift_l(s.w ^ s.x, s.w ^ s.x, 13);
        s.z += s.w, s.y = __funnelshift_l(s.y ^ s.z, s.y ^ s.z, 9);
    }
    out[global_x()] = s;
}

KERNEL hamming_nearest(int* least, const uint4* queries, const uint4* codes, int code_count) {
    uint4 own = queries[global_x()];
    int best = 128;
    for (int i = 0; i < code_count; i++) {
        uint4 code = codes[i];
        best = min(best, __popc(own.x ^ code.x) + __popc(own.y ^ code.y) + __popc(own.z ^ code.z) + __popc(own.w ^ code.w));
    }
    least[global_x()] = best;
}

KERNEL chebyshev(double* out, const double* in, const double* __restrict__ terms, int degree) {
    double x = 2 * in[global_x()] - 1, last = 0, before = 0;
    for (int k = degree; k > 0; k--) {
        double next = 2 * x * last - before + terms[k];
        before = last;
        last = next;
    }
    out[global_x()] = x * last - before + terms[0];
}

// A thread walks down one column.
KERNEL column_scan(float* out, const float* in, int width, int height) {
    float sum = 0;
    for (int y = 0, at = global_x(); y < height; y++, at += width) out[at] = sum += in[at];
}

// A thread walks along one row, so no access is coalesced.
KERNEL row_sums(float* sums, const float* in, int width) {
    const float* row = in + global_x() * width;
    float sum = 0;
    for (int x = 0; x < width; x++) sum += row[x];
    sums[global_x()] = sum;
}

// Moves particles that are stored as structures of eight floats.
KERNEL push_particles(float* out, const float* in, float step) {
    int at = 8 * global_x();
    for (int axis = 0; axis < 3; axis++) out[at + axis] = in[at + axis] + step * in[at + 3 + axis];
}

// Sums the rows of a table that a bag names at random. A warp takes a bag, and a row has 128 halves.
KERNEL embedding_bag(float4* out, const half2* table, const unsigned* names, unsigned mask, int bag_size) {
    int bag = global_y();
    float4 sum = {};
    for (int i = 0; i < bag_size; i++) {
        const half2* row = table + 64 * (names[bag * bag_size + i] & mask) + threadIdx.x;
        float2 a = __half22float2(row[0]), b = __half22float2(row[32]);
        sum = {sum.x + a.x, sum.y + a.y, sum.z + b.x, sum.w + b.y};
    }
    out[32 * bag + threadIdx.x] = sum;
}

KERNEL permute(float* out, const float* in, const unsigned* places, unsigned mask) {
    out[places[global_x()] & mask] = in[global_x()];
}

// A relaxation of shortest paths, as a product of matrices with sums and minima.
KERNEL min_plus(float* c, const float* a, const float* b, int n) {
    __shared__ float a_tile[32][32], b_tile[32][32];
    int tx = threadIdx.x, ty = threadIdx.y, column = global_x(), row = global_y();
    float least = 1e4f;
    for (int first = 0; first < n; first += 32) {
        a_tile[ty][tx] = a[row * n + first + tx];
        b_tile[ty][tx] = b[(first + ty) * n + column];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 32; i++) least = fminf(least, a_tile[ty][i] + b_tile[i][tx]);
        __syncthreads();
    }
    c[row * n + column] = least;
}

// The input has `taps` more samples than the output.
KERNEL fir_filter(float* out, const float* in, const float* weights, int taps) {
    int i = global_x();
    float sum = 0;
    for (int tap = 0; tap < taps; tap++) sum += weights[tap] * in[i + tap];
    out[i] = sum;
}
