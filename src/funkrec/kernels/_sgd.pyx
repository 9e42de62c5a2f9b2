"""Stochastic gradient descent over blocks of COO triplets.

One side's rows are held: four of them stay in registers through interleaved runs of their ratings,
while the other side's rows stream past. Any order of triplets works, and such runs are the fastest.
A row is a number of 32-bit words, each of which holds a float or two factors in fixed point.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from funkrec.kernels._queue cimport Queue
from funkrec.kernels.common cimport LONGEST_RUN, RUNS, Triplet, below, random_bits
from funkrec.kernels.row_types cimport (
    add_products, moved, products, shrunk, store_keeps, store_steps, totals
)
from funkrec.kernels.vector cimport (
    LANES, LINE, REGISTERS, flush_denormals, prefetch, prefetch_row, prefetch_to_write, qdiv, qfma,
    qload_pairs, qload_thirds, qmul, qscatter, qsplat, qstore, qsub, quad, restore_denormals, vec,
    vload, vnonnegative, vsplat, vstore
)

cdef enum:
    PREFETCH_WORDS = 4096  # of each side's rows in flight: enough to hide a trip to memory
    MOST_AHEAD = 128  # ratings
    MOST_HELD = 7  # vectors of a row that stay in registers, if there are 32 of those
    # In fixed point one step's shrinkage would round to nothing, so every eighth does it for all.
    SHRINK_DOUBLINGS = 3
    SHRINK_EVERY = 1 << SHRINK_DOUBLINGS
    SWEEP = 1 << 16  # ratings whose squared errors are added up in single precision
    MIXED = 2048  # positives and negatives that are laid out at a time
    PIECE = 16  # positives that stay together among the negatives: four of each run
    NEGATIVE_RUN = 16  # negatives in a row for each of four held rows

ctypedef struct Rule:
    float rate
    float bias_rate
    float gain  # a value's target is value * gain + offset
    float offset
    float regularization
    float prior_strength
    float bias_prior_strength
    int32_t nonnegative
    int32_t batch  # steps whose errors are measured before any of their moves
    int32_t phase  # moves the steps that shrink, so that each rating has its turn

ctypedef struct Task:
    int64_t start
    int64_t stop
    int64_t stripes[2]  # of the users and of the items
    int64_t epoch  # picks the rule
    int64_t negatives  # how many pairs to draw and learn as zeros
    uint64_t key  # seeds those draws

ctypedef struct Rows:
    float* factors
    float* states  # each row's bias, and its share of the prior
    Py_ssize_t width
    bint is_fixed
    Py_ssize_t field  # of a triplet: 0 for the users, 1 for the items

ctypedef struct Shape:  # constants where possible, so that the compiler can unroll the rule
    Py_ssize_t width
    Py_ssize_t held  # vectors of each held row that are in registers; the rest stay in memory
    Py_ssize_t runs
    Py_ssize_t longest_run
    bint nonnegative
    bint is_fixed

ctypedef struct Held:
    vec vectors[RUNS][MOST_HELD]
    float* rows[RUNS]
    quad biases
    quad shares
    quad squared_errors

ctypedef struct Tally:
    quad squared_errors
    int64_t steps

ctypedef struct Moves:  # for one rating of each run
    float* rows[RUNS]
    float steps[RUNS]
    float keeps[RUNS]


cdef inline int64_t row_of(const Triplet* rating, Rows side) noexcept nogil:
    return (<const int32_t*>rating)[side.field]


cdef inline void prefetch_rating(const Triplet* rating, Rows side, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((width + LINE - 1) // LINE):
        prefetch_to_write(side.factors + row_of(rating, side) * width + line * LINE)
    prefetch_to_write(side.states + row_of(rating, side) * 2)


cdef inline vec read(const Held* held, int64_t run, int64_t k, Shape shape) noexcept nogil:
    return held.vectors[run][k] if k < shape.held else vload(held.rows[run] + k * LANES)


cdef inline void write(Held* held, int64_t run, int64_t k, Shape shape, vec value) noexcept nogil:
    if k < shape.held:
        held.vectors[run][k] = value
    else:
        vstore(held.rows[run] + k * LANES, value)


cdef inline vec bounded(vec values, Shape shape) noexcept nogil:
    return vnonnegative(values) if shape.nonnegative else values


cdef inline quad keep_of(quad shares, float rate, float prior, float constant) noexcept nogil:
    """What shrinkage leaves of a value. A row's share of the prior is 1 over its updates."""
    return qdiv(qsplat(1), qfma(shares, qsplat(rate * prior), qsplat(1 + rate * constant)))


cdef inline quad keep_of_factors(quad shares, float rate, Rule rule) noexcept nogil:
    return keep_of(shares, rate, rule.prior_strength, rule.regularization)


cdef inline quad compounded(quad keeps, Shape shape) noexcept nogil:
    """For all the steps from one that shrinks to the next."""
    for _ in range(SHRINK_DOUBLINGS if shape.is_fixed else 0):
        keeps = qmul(keeps, keeps)
    return keeps


cdef inline quad stepped(quad biases, quad errors, quad shares, Rule rule) noexcept nogil:
    cdef quad keeps = keep_of(shares, rule.bias_rate, rule.bias_prior_strength, 0)
    return qmul(qfma(errors, qsplat(rule.bias_rate), biases), keeps)


cdef inline void measure(
    const Triplet* ratings, Held* held, Rows streamed, Rule rule, Shape shape, bint shrinks,
    Moves* moves
) noexcept nogil:
    """The first half of the rule: each rating's error, the biases' step, and the factors' moves."""
    cdef vec[RUNS] sums
    cdef float* states[RUNS]
    cdef float* p
    cdef quad biases, shares, keeps
    cdef int64_t lane, run, k
    for lane in range(RUNS):
        run = lane % shape.runs  # a run that is alone fills every lane
        p = streamed.factors + row_of(ratings + run, streamed) * shape.width
        moves.rows[lane] = p
        states[lane] = streamed.states + row_of(ratings + run, streamed) * 2
        sums[lane] = products(vload(p), read(held, run, 0, shape), shape.is_fixed)
        for k in range(1, shape.width // LANES):
            sums[lane] = add_products(
                vload(p + k * LANES), read(held, run, k, shape), sums[lane], shape.is_fixed
            )
    qload_pairs(states, &biases, &shares)

    cdef quad targets = qload_thirds(&ratings.value) if shape.runs > 1 else qsplat(ratings.value)
    targets = qfma(targets, qsplat(rule.gain), qsplat(rule.offset))
    cdef quad errors = qsub(qsub(qsub(targets, biases), totals(sums, shape.is_fixed)), held.biases)
    held.squared_errors = qfma(errors, errors, held.squared_errors)
    held.biases = stepped(held.biases, errors, held.shares, rule)
    qscatter(states, stepped(biases, errors, shares, rule))
    store_steps(moves.steps, errors, rule.rate, shape.is_fixed)
    if shrinks:
        keeps = compounded(keep_of_factors(shares, rule.rate, rule), shape)
        store_keeps(moves.keeps, keeps, shape.is_fixed)


cdef inline void move(
    const Triplet* coming, Held* held, Rows streamed, Shape shape, bint shrinks, const Moves* moves
) noexcept nogil:
    """The second half: each row steps along the other, and the streamed one shrinks."""
    cdef int64_t run, k
    cdef vec step, old_p, old_q, new_p
    cdef float* p
    for run in range(shape.runs):
        p, step = moves.rows[run], vsplat(moves.steps[run])
        # Between other work, since a burst of prefetches is partly dropped.
        prefetch_rating(coming + run, streamed, shape.width)
        for k in range(shape.width // LANES):
            old_p, old_q = vload(p + k * LANES), read(held, run, k, shape)
            new_p = moved(old_p, step, old_q, shape.is_fixed)
            if shrinks:
                new_p = shrunk(new_p, vsplat(moves.keeps[run]), shape.is_fixed)
            vstore(p + k * LANES, bounded(new_p, shape))
            write(held, run, k, shape, bounded(moved(old_q, step, old_p, shape.is_fixed), shape))


cdef inline bint have_same_rows(
    const Triplet* ratings, const Triplet* others, Rows side, Shape shape
) noexcept nogil:
    cdef int64_t run, differences = 0
    for run in range(shape.runs):
        differences |= row_of(ratings + run, side) ^ row_of(others + run, side)
    return differences == 0


cdef inline bint shrinks_at(int64_t step, Shape shape) noexcept nogil:
    return not shape.is_fixed or <uint64_t>step % SHRINK_EVERY == 0


cdef inline const Triplet* run_group(
    const Triplet* ratings, const Triplet* stop, Rows side, Rows streamed, Rule rule, Shape shape,
    Tally* tally
) noexcept nogil:
    """Hold the rows of the first ratings for as long as they recur. Returns where that ended.

    The errors of a few steps are measured before their moves, so the processor seldom waits.
    """
    cdef int64_t run, k, step, count, first = 0, steps = 1, before = tally.steps
    cdef bint shrinks
    cdef vec row
    cdef int64_t ahead = min(PREFETCH_WORDS // shape.width, MOST_AHEAD) // RUNS * RUNS + RUNS
    cdef const Triplet* coming
    cdef const Triplet* now
    cdef const Triplet* last = stop - shape.runs
    cdef float[RUNS] keeps
    cdef float* states[RUNS]
    cdef Moves[LONGEST_RUN] moves
    cdef Held held
    while steps < shape.longest_run and ratings + steps * shape.runs <= last:
        if not have_same_rows(ratings, ratings + steps * shape.runs, side, shape):
            break
        steps += 1

    coming = min(ratings + max(ahead, steps * shape.runs), last)
    for run in range(shape.runs):
        prefetch_rating(coming + run, side, shape.width)
        held.rows[run] = side.factors + row_of(ratings + run, side) * shape.width
        for k in range(shape.held):
            held.vectors[run][k] = vload(held.rows[run] + k * LANES)
    for run in range(RUNS):
        states[run] = side.states + row_of(ratings + run % shape.runs, side) * 2
    qload_pairs(states, &held.biases, &held.shares)
    held.squared_errors = tally.squared_errors
    store_keeps(keeps, keep_of_factors(held.shares, steps * rule.rate, rule), shape.is_fixed)

    while first < steps:
        count = min(rule.batch, steps - first)
        for step in range(count):
            now = ratings + (first + step) * shape.runs
            shrinks = shrinks_at(before + first + step, shape)
            measure(now, &held, streamed, rule, shape, shrinks, moves + step)
        for step in range(count):
            now = ratings + (first + step) * shape.runs
            coming = min(now + ahead, last)
            prefetch(now + ahead + MOST_AHEAD)
            if shrinks_at(before + first + step, shape):
                move(coming, &held, streamed, shape, True, moves + step)
            else:
                move(coming, &held, streamed, shape, False, moves + step)
        first += count

    qscatter(states, held.biases)
    for run in range(shape.runs):
        for k in range(shape.width // LANES):
            row = shrunk(read(&held, run, k, shape), vsplat(keeps[run]), shape.is_fixed)
            vstore(held.rows[run] + k * LANES, row)
    tally.squared_errors, tally.steps = held.squared_errors, before + steps
    return ratings + steps * shape.runs


cdef inline bint have_four_rows(const Triplet* ratings, Rows side) noexcept nogil:
    cdef int64_t a = row_of(ratings, side), b = row_of(ratings + 1, side)
    cdef int64_t c = row_of(ratings + 2, side), d = row_of(ratings + 3, side)
    return (a != b) & (a != c) & (a != d) & (b != c) & (b != d) & (c != d)


cdef inline double sweep_at(
    const Triplet* ratings, int64_t count, Rows held, Rows streamed, Rule rule, Shape shape
) noexcept nogil:
    cdef const Triplet* stop = ratings + count
    cdef Shape alone = shape
    cdef Tally together, apart
    cdef float[2 * RUNS] losses
    cdef int64_t n
    alone.runs, together.squared_errors, together.steps = 1, qsplat(0), rule.phase
    apart = together
    for n in range(min(PREFETCH_WORDS // shape.width, MOST_AHEAD, count)):
        prefetch_rating(ratings + n, streamed, shape.width)
        prefetch_rating(ratings + n, held, shape.width)
    while ratings < stop:
        if shape.runs > 1 and ratings + RUNS <= stop and have_four_rows(ratings, held):
            ratings = run_group(ratings, stop, held, streamed, rule, shape, &together)
        else:
            ratings = run_group(ratings, stop, held, streamed, rule, alone, &apart)
    qstore(losses, together.squared_errors)
    qstore(losses + RUNS, apart.squared_errors)
    return <double>losses[0] + losses[1] + losses[2] + losses[3] + losses[RUNS]


cdef inline Shape unrolled(Py_ssize_t width, bint is_fixed) noexcept nogil:
    cdef Shape shape = in_memory(width, False, is_fixed)
    shape.held = min(width // LANES, MOST_HELD if REGISTERS == 32 else 2)
    return shape


cdef inline Shape in_memory(Py_ssize_t width, bint nonnegative, bint is_fixed) noexcept nogil:
    return Shape(width, 0, RUNS, LONGEST_RUN, nonnegative, is_fixed)


cdef inline double sweep_floats(
    const Triplet* ratings, int64_t count, Rows held, Rows streamed, Rule rule
) noexcept nogil:
    cdef Shape textbook = Shape(held.width, 0, 1, 1, rule.nonnegative, False)
    if not (rule.bias_rate or rule.regularization or rule.prior_strength):
        # In the textbook's rule, each step sees all those before it.
        return sweep_at(ratings, count, held, streamed, rule, textbook)
    if rule.nonnegative:
        return sweep_at(ratings, count, held, streamed, rule, in_memory(held.width, True, False))
    if held.width == 16:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(16, False))
    if held.width == 32:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(32, False))
    if held.width == 64:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(64, False))
    return sweep_at(ratings, count, held, streamed, rule, in_memory(held.width, False, False))


cdef inline double sweep_fixed(
    const Triplet* ratings, int64_t count, Rows held, Rows streamed, Rule rule
) noexcept nogil:
    if LANES < 16 and held.width == 8:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(8, True))
    if held.width == 16:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(16, True))
    if LANES < 16 and held.width == 24:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(24, True))
    if held.width == 32:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(32, True))
    if held.width == 48:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(48, True))
    if LANES < 16 and held.width == 56:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(56, True))
    if held.width == 64:
        return sweep_at(ratings, count, held, streamed, rule, unrolled(64, True))
    return sweep_at(ratings, count, held, streamed, rule, in_memory(held.width, False, True))


cdef inline double sweep_holding(
    int field, const Triplet* ratings, int64_t count, Rows held, Rows streamed, Rule rule
) noexcept nogil:
    held.field, streamed.field = field, 1 - field
    if held.is_fixed:
        return sweep_fixed(ratings, count, held, streamed, rule)
    return sweep_floats(ratings, count, held, streamed, rule)


cdef double sweep(
    const Triplet* ratings, int64_t count, Rows held, Rows streamed, Rule rule
) noexcept nogil:
    """Update on each rating in turn, with code that is compiled for the width if it is common."""
    if held.field:
        return sweep_holding(1, ratings, count, held, streamed, rule)
    return sweep_holding(0, ratings, count, held, streamed, rule)


ctypedef struct Pool:  # a stripe's rows, each as often as it is to be drawn
    const int32_t* rows
    int64_t size


cdef class Side:
    """The users or the items of a run: a span of whole stripes."""

    cdef Rows rows
    cdef float[:, ::1] factors, states
    cdef const int64_t[::1] pool_bounds
    cdef const int32_t[::1] pool

    def __init__(self, int field, factors, states, int64_t first_row, pool, pool_bounds):
        self.factors, self.states = factors.view("float32"), states
        self.pool, self.pool_bounds = pool, pool_bounds
        # Triplets hold indices into the whole side, so point to where its row 0 would be.
        self.rows.factors = &self.factors[0, 0] - first_row * self.factors.shape[1]
        self.rows.states = &self.states[0, 0] - first_row * 2
        self.rows.width, self.rows.is_fixed = self.factors.shape[1], factors.itemsize == 2
        self.rows.field = field

    cdef Pool pool_of(self, const Task* task) noexcept nogil:
        cdef const int64_t* bounds = &self.pool_bounds[task.stripes[self.rows.field]]
        return Pool(&self.pool[bounds[0]], bounds[1] - bounds[0])


cdef inline int64_t golden_stride(int64_t count) noexcept nogil:
    """A stride that visits each of so many places once, and spreads the visits evenly."""
    cdef int64_t stride = <int64_t>(0.618034 * count), a = 0, b
    while a != 1:
        stride += 1
        a, b = stride, count
        while b:
            a, b = b, a % b
    return stride % count


cdef inline uint32_t scrambled(uint32_t bits) noexcept nogil:
    """A hash that the compiler can work out for many numbers at once."""
    bits = (bits ^ (bits >> 16)) * <uint32_t>0x7FEB352DU
    return (bits ^ (bits >> 15)) * <uint32_t>0x846CA68BU


cdef inline void draw_negatives(
    Triplet* drawn, Pool held, Pool streamed, Py_ssize_t field, uint64_t place, uint64_t key
) noexcept nogil:
    """Runs for four held rows, a quarter of the pool apart, with streamed rows at random."""
    cdef int32_t[RUNS] rows
    cdef uint32_t[RUNS * NEGATIVE_RUN] bits
    cdef int64_t n, run
    cdef int32_t row
    for run in range(RUNS):
        rows[run] = held.rows[below((place >> 32) + (run << 30), held.size)]
    for n in range(RUNS * NEGATIVE_RUN):
        bits[n] = scrambled(<uint32_t>key + <uint32_t>n * <uint32_t>(key >> 32 | 1))
    for n in range(NEGATIVE_RUN):
        for run in range(RUNS):
            row = streamed.rows[below(bits[n * RUNS + run], streamed.size)]
            drawn[0] = Triplet(row, rows[run], 0) if field else Triplet(rows[run], row, 0)
            drawn += 1


cdef double sweep_with_negatives(
    const Triplet* positives, const Task* task, Side held, Side streamed, Rule rule
) noexcept nogil:
    """Sweep a block in short pieces from all over it, among runs of random pairs with target 0."""
    cdef Triplet[MIXED + RUNS * NEGATIVE_RUN] mixed
    cdef Pool held_pool = held.pool_of(task), streamed_pool = streamed.pool_of(task)
    cdef int64_t n, count = task.stop - task.start, size = 0, length, taken = 0, drawn = 0
    cdef int64_t pieces = (count - 1) // PIECE + 1
    cdef int64_t stride = golden_stride(pieces), piece = below(task.key, pieces)
    cdef int64_t coming = (piece + 4 * stride) % pieces
    cdef uint64_t place = task.key
    cdef double loss = 0, share = <double>count / task.negatives
    cdef Triplet one
    cdef Rule on_targets = rule
    on_targets.gain, on_targets.offset = 1, 0

    while taken < count or drawn < task.negatives:
        if drawn < task.negatives and (taken == count or drawn * share < taken):
            length = min(RUNS * NEGATIVE_RUN, task.negatives - drawn)
            place += 0x9E3779B97F4A7C15ULL  # the golden ratio again, for even counts
            draw_negatives(
                mixed + size, held_pool, streamed_pool, held.rows.field, place,
                random_bits(task.key, drawn)
            )
            drawn += length
        else:
            piece += stride - (pieces if piece + stride >= pieces else 0)
            coming += stride - (pieces if coming + stride >= pieces else 0)
            prefetch_row(<const float*>&positives[coming * PIECE], 4 * PIECE)
            length = min(PIECE, count - piece * PIECE)
            for n in range(length):
                one = positives[piece * PIECE + n]
                mixed[size + n] = Triplet(one.user, one.item, one.value * rule.gain + rule.offset)
            taken += length
        size += length
        if size >= MIXED or (taken == count and drawn == task.negatives):
            loss += sweep(mixed, size, held.rows, streamed.rows, on_targets)
            size = 0
    return loss


cdef double run_task(
    const Triplet* ratings, const Task* task, Side held, Side streamed, Rule rule
) noexcept nogil:
    cdef int64_t start = task.start, count
    cdef double loss = 0
    if task.negatives:
        return sweep_with_negatives(ratings + start, task, held, streamed, rule)
    while start < task.stop:
        count = min(SWEEP, task.stop - start)
        loss += sweep(ratings + start, count, held.rows, streamed.rows, rule)
        start += count
    return loss


def run_tasks(
    const Triplet[::1] ratings, const Task[::1] tasks, Queue queue, Side held, Side streamed,
    const Rule[::1] rules, double[::1] losses
):
    """Run tasks from the queue until none is left. Any number of threads may call this at once."""
    cdef int64_t n
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        n = queue.next(-1)
        while n >= 0:
            losses[n] = run_task(&ratings[0], &tasks[n], held, streamed, rules[tasks[n].epoch])
            n = queue.next(n)
        restore_denormals(mode)
