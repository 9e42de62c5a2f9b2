cdef extern from "vector.h" nogil:
    enum:
        LANES
        REGISTERS
    ctypedef struct vec:
        pass
    vec vload(const float* source)
    void vstore(float* target, vec a)
    vec vsplat(float a)
    vec vadd(vec a, vec b)
    vec vmul(vec a, vec b)
    vec vfma(vec a, vec b, vec c)
    vec vnonnegative(vec a)
    float vsum(vec a)
    unsigned vabove(vec a, vec b)  # a bit for each lane
    int count_bits(unsigned lanes)
    int lowest_bit(unsigned lanes)
    ctypedef struct quad:
        pass
    quad qmake(float a, float b, float c, float d)
    quad qload(const float* source)
    quad qsplat(float a)
    void qstore(float* target, quad a)
    void qscatter(float** targets, quad a)
    void qload_pairs(float** sources, quad* firsts, quad* seconds)  # of four pairs of floats
    quad qload_thirds(const float* source)  # every third float
    quad qadd(quad a, quad b)
    quad qsub(quad a, quad b)
    quad qmul(quad a, quad b)
    quad qdiv(quad a, quad b)
    quad qfma(quad a, quad b, quad c)
    quad qsums(const quad* four)
    quad vsums(const vec* four)
    vec xproducts(vec a, vec b)  # two of which add up to each word, a 32-bit integer
    vec xadd_products(vec a, vec b, vec sums)
    vec xsums_as_floats(vec sums)
    vec xfma(vec by, vec a, vec b)  # by * a / 2**15, rounded, plus b, saturated
    quad xdoubled(quad a)  # each float below 2**31, rounded and saturated, in both halves
    void prefetch(const void* address)
    void prefetch_to_write(const void* address)
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)


cdef enum:
    LINE = 16  # floats in a cache line: every row is padded to a multiple of it


cdef inline vec partial_dot(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    cdef vec total = vmul(vload(a), vload(b))
    cdef Py_ssize_t k
    for k in range(1, width // LANES):
        total = vfma(vload(a + k * LANES), vload(b + k * LANES), total)
    return total


cdef inline float dot(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    return vsum(partial_dot(a, b, width))


cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(width // LINE):
        prefetch(row + line * LINE)
