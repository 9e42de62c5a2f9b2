"""Stochastic gradient descent over blocks of COO triplets."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from funkrec.kernels.common cimport (
    Triplet, atomic_publish, atomic_read, atomic_take, below, random_bits, yield_thread
)
from funkrec.kernels.vector cimport (
    LANES, dot, flush_denormals, prefetch, prefetch_row, restore_denormals, vec, vfma, vload,
    vmul, vnonnegative, vsplat, vstore
)

cdef enum:
    PREFETCH_FLOATS = 2048  # of each side's rows in flight: enough to hide a trip to memory
    MOST_HELD = 8
    MIXED = 4096  # positives and negatives shuffled together at a time

ctypedef struct Rule:
    float rate
    float bias_rate
    float gain  # a value's target is value * gain + offset
    float offset
    float regularization
    float prior_strength
    float bias_prior_strength
    bint nonnegative

ctypedef struct Block:
    int64_t start
    int64_t stop
    int64_t round
    int64_t user_stripe
    int64_t item_stripe
    int64_t negatives  # how many pairs to draw and learn as zeros
    uint64_t key  # seeds those draws

ctypedef struct RowState:
    float bias
    float inverse_count
    float factor_keep  # the share left after one update's shrinkage, at this epoch's rate
    float bias_keep

ctypedef struct Rows:
    float* factors
    RowState* states

ctypedef struct Shape:  # constants where possible, so that the compiler can unroll the rule
    Py_ssize_t width
    Py_ssize_t held  # vectors of each row that stay in registers between reading and writing
    bint nonnegative


cdef inline float update(
    Triplet rating, Rows users, Rows items, Rule rule, Shape shape
) noexcept nogil:
    """The update rule: one step on one rating. Returns the error before the step."""
    cdef float* p = users.factors + rating.user * shape.width
    cdef float* q = items.factors + rating.item * shape.width
    cdef RowState* user = users.states + rating.user
    cdef RowState* item = items.states + rating.item
    cdef vec[MOST_HELD] held_p, held_q
    cdef Py_ssize_t k
    for k in range(shape.held):
        held_p[k], held_q[k] = vload(p + k * LANES), vload(q + k * LANES)

    cdef float target = rating.value * rule.gain + rule.offset
    cdef float error = target - user.bias - item.bias - dot(p, q, shape.width)
    cdef vec step = vsplat(rule.rate * error)
    cdef vec user_keep = vsplat(user.factor_keep), item_keep = vsplat(item.factor_keep)
    cdef vec old_p, old_q, new_p, new_q
    user.bias = (user.bias + rule.bias_rate * error) * user.bias_keep
    item.bias = (item.bias + rule.bias_rate * error) * item.bias_keep
    for k in range(shape.width // LANES):
        old_p = held_p[k] if k < shape.held else vload(p + k * LANES)
        old_q = held_q[k] if k < shape.held else vload(q + k * LANES)
        new_p = vmul(vfma(step, old_q, old_p), user_keep)
        new_q = vmul(vfma(step, old_p, old_q), item_keep)
        vstore(p + k * LANES, vnonnegative(new_p) if shape.nonnegative else new_p)
        vstore(q + k * LANES, vnonnegative(new_q) if shape.nonnegative else new_q)
    return error


cdef inline void prefetch_rating(
    Triplet rating, Rows users, Rows items, Py_ssize_t width
) noexcept nogil:
    prefetch_row(users.factors + rating.user * width, width)
    prefetch_row(items.factors + rating.item * width, width)
    prefetch(users.states + rating.user)
    prefetch(items.states + rating.item)


cdef inline double sweep_at(
    const Triplet* ratings, int64_t count, Rows users, Rows items, Rule rule, Shape shape
) noexcept nogil:
    cdef int64_t n, width = shape.width, ahead = PREFETCH_FLOATS // width + 1
    cdef float error
    cdef double loss = 0
    for n in range(min(ahead, count)):
        prefetch_rating(ratings[n], users, items, width)
    for n in range(count):
        if n + ahead < count:
            prefetch_rating(ratings[n + ahead], users, items, width)
        error = update(ratings[n], users, items, rule, shape)
        loss += error * error
    return loss


cdef inline Shape fixed(Py_ssize_t width) noexcept nogil:
    return Shape(width, min(width // LANES, MOST_HELD if LANES == 16 else MOST_HELD // 2), False)


cdef double sweep(
    const Triplet* ratings, int64_t count, Rows users, Rows items, Rule rule, Py_ssize_t width
) noexcept nogil:
    """Update on each rating in turn, with code that is compiled for the width if it is common."""
    if rule.nonnegative:
        return sweep_at(ratings, count, users, items, rule, Shape(width, 0, True))
    if width == 16:
        return sweep_at(ratings, count, users, items, rule, fixed(16))
    if width == 32:
        return sweep_at(ratings, count, users, items, rule, fixed(32))
    if width == 48:
        return sweep_at(ratings, count, users, items, rule, fixed(48))
    if width == 64:
        return sweep_at(ratings, count, users, items, rule, fixed(64))
    if width == 80:
        return sweep_at(ratings, count, users, items, rule, fixed(80))
    if width == 96:
        return sweep_at(ratings, count, users, items, rule, fixed(96))
    if width == 112:
        return sweep_at(ratings, count, users, items, rule, fixed(112))
    if width == 128:
        return sweep_at(ratings, count, users, items, rule, fixed(128))
    return sweep_at(ratings, count, users, items, rule, Shape(width, 0, False))


cdef class Side:
    """The users or the items of a run: a span of whole stripes, and how far each has come."""

    cdef Rows rows
    cdef float[:, ::1] factors, states
    cdef const int64_t[::1] bounds, pool_bounds
    cdef const int32_t[::1] pool
    cdef int64_t[::1] rounds_done

    def __init__(self, factors, states, int64_t first_row, stripes, rounds_done):
        self.factors, self.states, self.rounds_done = factors, states, rounds_done
        self.bounds, self.pool, self.pool_bounds = stripes
        # Triplets hold indices into the whole side, so point to where its row 0 would be.
        self.rows.factors = &self.factors[0, 0] - first_row * self.factors.shape[1]
        self.rows.states = <RowState*>&self.states[0, 0] - first_row

    cdef void enter(self, int64_t stripe, int64_t round, Rule rule) noexcept nogil:
        """Wait for the stripe's previous block. Its first block sets the epoch's shrinkage."""
        cdef RowState* state
        cdef int64_t row
        while atomic_read(&self.rounds_done[stripe]) != round:
            yield_thread()
        if round > 0:
            return
        for row in range(self.bounds[stripe], self.bounds[stripe + 1]):
            state = self.rows.states + row
            state.factor_keep = 1 / (
                1 + rule.rate * (rule.prior_strength * state.inverse_count + rule.regularization)
            )
            state.bias_keep = 1 / (
                1 + rule.bias_rate * rule.bias_prior_strength * state.inverse_count
            )


cdef double sweep_with_negatives(
    const Triplet* positives, Block block, Side users, Side items, Rule rule
) noexcept nogil:
    """Sweep a block's triplets, shuffled among random pairs of its stripes with target 0."""
    cdef Triplet[MIXED + 2] mixed
    cdef const int32_t* user_pool = &users.pool[users.pool_bounds[block.user_stripe]]
    cdef const int32_t* item_pool = &items.pool[items.pool_bounds[block.item_stripe]]
    cdef int64_t user_slots = &users.pool[users.pool_bounds[block.user_stripe + 1]] - user_pool
    cdef int64_t item_slots = &items.pool[items.pool_bounds[block.item_stripe + 1]] - item_pool
    cdef int64_t count = block.stop - block.start, parts = (count + block.negatives) // MIXED + 1
    cdef int64_t part, n, size, place, first_slot, slots
    cdef uint64_t bits, draws = 0
    cdef double loss = 0
    cdef Rule on_targets = rule
    on_targets.gain, on_targets.offset = 1, 0

    for part in range(parts):
        # Both kinds move through the stripe's users in step, which keeps their rows in cache.
        first_slot = user_slots * part // parts
        slots = user_slots * (part + 1) // parts - first_slot
        size = block.negatives * (part + 1) // parts - block.negatives * part // parts
        for n in range(size):
            bits = random_bits(block.key, draws + n)
            mixed[n] = Triplet(
                user_pool[first_slot + below(bits, slots)],
                item_pool[below(bits >> 32, item_slots)],
                0,
            )
        draws += size
        for n in range(count * part // parts, count * (part + 1) // parts):
            place = below(random_bits(~block.key, n), size + 1)
            mixed[size] = mixed[place]
            mixed[place] = positives[n]
            mixed[place].value = positives[n].value * rule.gain + rule.offset
            size += 1
        loss += sweep(mixed, size, users.rows, items.rows, on_targets, users.factors.shape[1])
    return loss


def run_blocks(
    const Triplet[::1] ratings, const Block[::1] blocks, Side users, Side items, Rule rule,
    int64_t claim, int64_t[::1] claims_made, double[::1] losses
):
    """Claim `claim` blocks at a time and run them, until none is left.

    Any number of threads may call this with the same arguments.
    """
    cdef int64_t first, n
    cdef Block block
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        first = atomic_take(&claims_made[0]) * claim
        while first < blocks.shape[0]:
            for n in range(first, min(first + claim, blocks.shape[0])):
                block = blocks[n]
                users.enter(block.user_stripe, block.round, rule)
                items.enter(block.item_stripe, block.round, rule)
                if block.negatives:
                    losses[n] = sweep_with_negatives(
                        &ratings[block.start], block, users, items, rule
                    )
                else:
                    losses[n] = sweep(
                        &ratings[block.start], block.stop - block.start,
                        users.rows, items.rows, rule, users.factors.shape[1]
                    )
                atomic_publish(&users.rounds_done[block.user_stripe], block.round + 1)
                atomic_publish(&items.rounds_done[block.item_stripe], block.round + 1)
            first = atomic_take(&claims_made[0]) * claim
        restore_denormals(mode)


def fill_uniform(
    float[:, ::1] factors, int64_t first_row, Py_ssize_t rank, float low, float high, uint64_t key
):
    """Starting values that depend only on the key and the place. Padding stays untouched."""
    cdef int64_t row, k
    cdef float* values
    cdef int32_t steps
    # Adding before multiplying cannot be fused, so every instruction set starts alike.
    cdef float step = (high - low) / (1 << 24), lowest_step = low / step
    with nogil:
        for row in range(factors.shape[0]):
            values = &factors[row, 0]
            for k in range(rank):
                steps = random_bits(key, (first_row + row) * rank + k) >> 40
                values[k] = (steps + lowest_step) * step
