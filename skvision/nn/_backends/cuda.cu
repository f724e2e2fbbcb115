// Kernels for activations laid out as (*spatial, N, C). T is float or double, and V holds a few
// neighbouring channels. The module that compiles this defines T, LANES and, for the kernels of a
// sliding window, its geometry: three axes, with sizes of 1 for those that a layer lacks.

struct __align__(sizeof(T) * LANES) V { T at[LANES]; };
#define EACH_LANE _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane)
#define ITEM(count) \
    size_t item = (size_t)blockIdx.x * blockDim.x + threadIdx.x; \
    if (item >= (count)) return;

#ifdef WINDOW
#define TAPS (K0 * K1 * K2)
#define INPUTS ((size_t)I0 * I1 * I2)
#define OUTPUTS ((size_t)O0 * O1 * O2)

// The input position that a tap of an output position reads, or -1 in the padding.
__device__ inline int source(unsigned output, unsigned tap) {
    unsigned a = output / (O1 * O2) * S0 + tap / (K1 * K2) - P0;
    unsigned b = output / O2 % O1 * S1 + tap / K2 % K1 - P1;
    unsigned c = output % O2 * S2 + tap % K2 - P2;
    return a < I0 && b < I1 && c < I2 ? (int)((a * I1 + b) * I2 + c) : -1;
}

// The output position whose tap reads an input position, or -1.
__device__ inline int reader(unsigned input, unsigned tap) {
    int a = input / (I1 * I2) + P0 - tap / (K1 * K2);
    int b = input / I2 % I1 + P1 - tap / K2 % K1;
    int c = input % I2 + P2 - tap % K2;
    if (a < 0 || b < 0 || c < 0 || a % S0 || b % S1 || c % S2) return -1;
    a /= S0, b /= S1, c /= S2;
    return a < O0 && b < O1 && c < O2 ? (a * O1 + b) * O2 + c : -1;
}

// (input, N, C) to (output, N, tap, C).
extern "C" __global__ void unroll(const V* x, V* matrix, unsigned n) {
    ITEM(OUTPUTS * n * TAPS * GROUPS)
    unsigned group = item % GROUPS, tap = item / GROUPS % TAPS, row = item / (GROUPS * TAPS);
    int input = source(row / n, tap);
    matrix[item] = input < 0 ? V{} : x[((size_t)input * n + row % n) * GROUPS + group];
}

// The transpose of `unroll`. Each thread gathers its own sum, so the order is fixed.
extern "C" __global__ void fold(const V* matrix, V* x, unsigned n) {
    ITEM(INPUTS * n * GROUPS)
    unsigned group = item % GROUPS, row = item / GROUPS, input = row / n, sample = row % n;
    V sum = {};
    for (int tap = 0; tap < TAPS; ++tap) {
        int output = reader(input, tap);
        if (output < 0) continue;
        V share = matrix[(((size_t)output * n + sample) * TAPS + tap) * GROUPS + group];
        EACH_LANE sum.at[lane] += share.at[lane];
    }
    x[item] = sum;
}

struct __align__(sizeof(int) * LANES) Winners { int at[LANES]; };

extern "C" __global__ void pool(const V* x, V* y, Winners* winners, unsigned n, unsigned maximum) {
    ITEM(OUTPUTS * n * GROUPS)
    unsigned row = item / GROUPS, output = row / n, rest = row % n * GROUPS + item % GROUPS;
    V best = {};
    Winners won = {};
    bool first = true;
    for (int tap = 0; tap < TAPS; ++tap) {
        int input = source(output, tap);
        if (input < 0) continue;
        V value = x[(size_t)input * n * GROUPS + rest];
        EACH_LANE {
            if (!maximum) best.at[lane] += value.at[lane];
            else if (first || value.at[lane] > best.at[lane])
                best.at[lane] = value.at[lane], won.at[lane] = tap;
        }
        first = false;
    }
    y[item] = best;
    winners[item] = won;
}

extern "C" __global__ void unpool(
    const V* grad, V* grad_x, const Winners* winners, unsigned n, unsigned maximum
) {
    ITEM(INPUTS * n * GROUPS)
    unsigned row = item / GROUPS, input = row / n, rest = row % n * GROUPS + item % GROUPS;
    V sum = {};
    for (int tap = 0; tap < TAPS; ++tap) {
        int output = reader(input, tap);
        if (output < 0) continue;
        size_t place = (size_t)output * n * GROUPS + rest;
        V share = grad[place];
        Winners won = winners[place];
        EACH_LANE if (!maximum || won.at[lane] == tap) sum.at[lane] += share.at[lane];
    }
    grad_x[item] = sum;
}

#else

// Partial sums of a and a * b. The grid's size is a multiple of GROUPS, so that a thread stays
// with its channels.
extern "C" __global__ void moments(const V* a, const V* b, double* sums, size_t count) {
    size_t first = (size_t)blockIdx.x * blockDim.x + threadIdx.x, all = gridDim.x * blockDim.x;
    double sum[LANES] = {}, product[LANES] = {};
    #pragma unroll 4
    for (size_t item = first; item < count; item += all) {
        V left = a[item], right = b[item];
        EACH_LANE sum[lane] += left.at[lane], product[lane] += (double)left.at[lane] * right.at[lane];
    }
    EACH_LANE sums[first * LANES + lane] = sum[lane], sums[(all + first) * LANES + lane] = product[lane];
}

// One block adds up the partial sums of one channel.
extern "C" __global__ void total(const double* sums, double* totals, unsigned rows) {
    __shared__ double part[256];
    const unsigned channels = GROUPS * LANES;
    const double* column = sums + (size_t)(blockIdx.x / channels) * rows * channels + blockIdx.x % channels;
    double sum = 0;
    for (unsigned row = threadIdx.x; row < rows; row += 256) sum += column[(size_t)row * channels];
    part[threadIdx.x] = sum;
    for (unsigned half = 128; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) part[threadIdx.x] += part[threadIdx.x + half];
    }
    if (!threadIdx.x) totals[blockIdx.x] = part[0];
}

// y = x * scale + shift, or with `add` y += that.
extern "C" __global__ void affine(
    const V* x, const double* scale, const double* shift, V* y, size_t count, unsigned add
) {
    ITEM(count)
    unsigned channel = item % GROUPS * LANES;
    V value = x[item], result = add ? y[item] : V{};
    EACH_LANE result.at[lane] += value.at[lane] * scale[channel + lane] + shift[channel + lane];
    y[item] = result;
}

// y = x where gate > 0, else 0. NaN passes, so that divergence shows.
extern "C" __global__ void gate(const V* x, const V* gate, V* y, size_t count) {
    ITEM(count)
    V value = x[item], open = gate[item];
    EACH_LANE if (open.at[lane] <= 0) value.at[lane] = 0;
    y[item] = value;
}

#endif
