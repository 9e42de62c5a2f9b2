// One side's half of FunkSVD's step, while the other side stands still, so that nothing races.
// The caller defines WIDTH, the floats in a row, and LANES, the threads that share a row.

constexpr int ROW_QUADS = WIDTH / 4;
constexpr int QUADS = (ROW_QUADS + LANES - 1) / LANES;  // of a row, in each lane
constexpr int AHEAD = QUADS > 4 ? 1 : QUADS > 2 ? 2 : 4;  // rows loaded before the first is used
constexpr unsigned WARP = 0xffffffff;

struct Rule {
    float rate, bias_rate, gain, offset, regularization, prior_strength, bias_prior_strength;
    int nonnegative, batch, phase;
};

// Some of one row's steps. If the row has several pieces, each leaves its result in a slot.
struct Piece { int row, start, positives, negatives, slot; };

struct Row { float4 quads[QUADS]; };

__device__ bool is_in_row(int k, int lane) {
    return ROW_QUADS % LANES == 0 || k * LANES + lane < ROW_QUADS;
}

__device__ Row load(const float4* __restrict__ rows, size_t number, int lane) {
    Row row = {};
    #pragma unroll
    for (int k = 0; k < QUADS; k++)
        if (is_in_row(k, lane)) row.quads[k] = rows[number * ROW_QUADS + k * LANES + lane];
    return row;
}

__device__ float dot(const Row& p, const Row& q) {
    float sum = 0;
    #pragma unroll
    for (int k = 0; k < QUADS; k++) {
        float4 a = p.quads[k], b = q.quads[k];
        sum += (a.x * b.x + a.y * b.y) + (a.z * b.z + a.w * b.w);
    }
    #pragma unroll
    for (int gap = LANES / 2; gap; gap /= 2) sum += __shfl_xor_sync(WARP, sum, gap, LANES);
    return sum;
}

__device__ void move(Row& p, const Row& q, float step, float keep, bool nonnegative) {
    auto moved = [=](float own, float other) { return (own + step * other) * keep; };
    #pragma unroll
    for (int k = 0; k < QUADS; k++) {
        float4 &a = p.quads[k], b = q.quads[k];
        a = {moved(a.x, b.x), moved(a.y, b.y), moved(a.z, b.z), moved(a.w, b.w)};
        if (nonnegative) a = {fmaxf(a.x, 0), fmaxf(a.y, 0), fmaxf(a.z, 0), fmaxf(a.w, 0)};
    }
}

// SplitMix64, as `random_bits` in common.pxd.
__device__ unsigned long long random_bits(unsigned long long key, unsigned long long counter) {
    unsigned long long bits = key + (counter + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
    return bits ^ (bits >> 31);
}

__device__ int below(unsigned long long bits, int limit) { return (bits >> 32) * limit >> 32; }

// The pieces come longest first. A warp's lanes stay together, and idle once their piece is done.
extern "C" __global__ void sweep(
    const Piece* __restrict__ pieces, int count, const int* __restrict__ columns,
    const float* __restrict__ values, const int* __restrict__ pool, int pool_size,
    unsigned long long key, Rule rule, float4* factors, float* biases,
    const float* __restrict__ inverse_counts, const float4* __restrict__ other_factors,
    const float* __restrict__ other_biases, float4* slot_factors, float* slot_biases, float* losses
) {
    size_t thread = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    size_t number = thread / LANES, longest = thread / 32 * 32 / LANES;
    if (longest >= count) return;
    int lane = thread % LANES, most_steps = pieces[longest].positives + pieces[longest].negatives;
    Piece piece = number < count ? pieces[number] : Piece{};
    int steps = piece.positives + piece.negatives;
    // A row leans towards its last steps, so each epoch starts a piece at another place.
    int shift = below(key * (piece.row + 1ULL), steps);

    Row p = load(factors, piece.row, lane);
    float bias = biases[piece.row], share = inverse_counts[piece.row], loss = 0;
    float keep = 1 / (1 + rule.rate * (rule.prior_strength * share + rule.regularization));
    float bias_keep = 1 / (1 + rule.bias_rate * rule.bias_prior_strength * share);

    for (int first = 0; first < most_steps; first += LANES) {
        // Each lane finds one step's other row and target. Positives lie evenly among negatives.
        int step = first + lane, column = 0;
        float target = 0;
        if (step < steps) {
            int place = step + shift < steps ? step + shift : step + shift - steps;
            int before = piece.negatives ? place * piece.positives / steps : place;
            if ((place + 1) * piece.positives >= (before + 1) * steps) {
                column = columns[piece.start + before];
                target = values[piece.start + before] * rule.gain + rule.offset;
            } else {
                column = pool[below(random_bits(key, (number << 20) + step), pool_size)];
            }
            target -= other_biases[column];
        }
        for (int done = 0; done < LANES && first + done < most_steps; done += AHEAD) {
            Row q[AHEAD];
            #pragma unroll
            for (int n = 0; n < AHEAD; n++)
                q[n] = load(other_factors, __shfl_sync(WARP, column, done + n, LANES), lane);
            #pragma unroll
            for (int n = 0; n < AHEAD; n++) {
                float error = __shfl_sync(WARP, target, done + n, LANES) - bias - dot(p, q[n]);
                if (first + done + n < steps) {
                    move(p, q[n], rule.rate * error, keep, rule.nonnegative);
                    bias = (bias + rule.bias_rate * error) * bias_keep;
                    loss += error * error;
                }
            }
        }
    }
    if (number >= count) return;
    bool is_whole = piece.slot < 0;
    size_t place = is_whole ? piece.row : piece.slot;
    float4* result = (is_whole ? factors : slot_factors) + place * ROW_QUADS;
    #pragma unroll
    for (int k = 0; k < QUADS; k++)
        if (is_in_row(k, lane)) result[k * LANES + lane] = p.quads[k];
    if (lane == 0) (is_whole ? biases : slot_biases)[place] = bias, losses[number] = loss;
}

struct Cut { int row, first_slot, slots; };

// A row that was cut becomes the mean of its pieces. A thread takes one factor, or the bias.
extern "C" __global__ void merge(
    const Cut* __restrict__ cuts, int count, float* factors, float* biases,
    const float* __restrict__ slot_factors, const float* __restrict__ slot_biases
) {
    size_t thread = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread / (WIDTH + 1) >= count) return;
    Cut cut = cuts[thread / (WIDTH + 1)];
    size_t k = thread % (WIDTH + 1), stride = k < WIDTH ? WIDTH : 1;
    const float* first = (k < WIDTH ? slot_factors + k : slot_biases) + cut.first_slot * stride;
    float sum = 0;
    #pragma unroll 8
    for (int n = 0; n < cut.slots; n++) sum += first[n * stride];
    (k < WIDTH ? factors + k : biases)[cut.row * stride] = sum / cut.slots;
}
