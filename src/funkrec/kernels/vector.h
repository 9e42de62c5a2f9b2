/* A vector of floats as wide as the instruction set that this file is compiled for. */
#ifndef FUNKREC_VECTOR_H
#define FUNKREC_VECTOR_H
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
/* Factors that shrink towards zero would otherwise slow some processors a hundredfold. */
static inline unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
static inline void restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#else
static inline unsigned flush_denormals(void) { return 0; }
static inline void restore_denormals(unsigned mode) { (void)mode; }
#endif

#ifdef __GNUC__
/* Kernels specialise a function by calling it with constants, which needs it inlined. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#define prefetch(address) __builtin_prefetch(address)
#define prefetch_to_write(address) __builtin_prefetch(address, 1)
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int vec_mask __attribute__((vector_size(4 * LANES)));
static inline vec vload(const float *from) { return *(const vec *)from; }
static inline void vstore(float *to, vec a) { *(vec *)to = a; }
static inline vec vsplat(float a) { return a - (vec){0}; }
static inline vec vadd(vec a, vec b) { return a + b; }
static inline vec vmul(vec a, vec b) { return a * b; }
static inline vec vfma(vec a, vec b, vec c) { return a * b + c; }
static inline vec vnonnegative(vec a) { return (vec)((vec_mask)a & ~(a < 0)); }
typedef float quad __attribute__((vector_size(16), aligned(4)));
#define EACH_OF_FOUR(a, operator, b) return a operator b
#else
#define prefetch(address) ((void)0)
#define prefetch_to_write(address) ((void)0)
typedef struct { float lane[LANES]; } vec;
#define EACH_LANE(value) vec r; for (int i = 0; i < LANES; i++) r.lane[i] = (value); return r
static inline vec vload(const float *from) { EACH_LANE(from[i]); }
static inline void vstore(float *to, vec a) { memcpy(to, &a, sizeof a); }
static inline vec vsplat(float a) { EACH_LANE(a); }
static inline vec vadd(vec a, vec b) { EACH_LANE(a.lane[i] + b.lane[i]); }
static inline vec vmul(vec a, vec b) { EACH_LANE(a.lane[i] * b.lane[i]); }
static inline vec vfma(vec a, vec b, vec c) { return vadd(vmul(a, b), c); }
static inline vec vnonnegative(vec a) { EACH_LANE(a.lane[i] < 0 ? 0 : a.lane[i]); }
typedef struct { float lane[4]; } quad;
#define EACH_OF_FOUR(a, operator, b) \
    for (int i = 0; i < 4; i++) a.lane[i] = a.lane[i] operator b.lane[i]; return a
#endif

/* Four floats, whatever the instruction set. */
static inline quad qmake(float a, float b, float c, float d) { return (quad){a, b, c, d}; }
static inline quad qsplat(float a) { return qmake(a, a, a, a); }
static inline void qstore(float *to, quad a) { memcpy(to, &a, sizeof a); }
static inline void qscatter(float *const *to, quad a) {
    float lane[4];
    qstore(lane, a);
    *to[0] = lane[0], *to[1] = lane[1], *to[2] = lane[2], *to[3] = lane[3];
}
/* The first and the second floats of four pairs. */
static inline void qload_pairs(float *const *from, quad *firsts, quad *seconds) {
#if defined(__GNUC__) && LANES > 4
    __m128 ab = _mm_loadh_pi((__m128)_mm_loadu_si64(from[0]), (const __m64 *)from[1]);
    __m128 cd = _mm_loadh_pi((__m128)_mm_loadu_si64(from[2]), (const __m64 *)from[3]);
    *firsts = _mm_shuffle_ps(ab, cd, 0x88), *seconds = _mm_shuffle_ps(ab, cd, 0xdd);
#else
    *firsts = qmake(from[0][0], from[1][0], from[2][0], from[3][0]);
    *seconds = qmake(from[0][1], from[1][1], from[2][1], from[3][1]);
#endif
}
static inline quad qadd(quad a, quad b) { EACH_OF_FOUR(a, +, b); }
static inline quad qsub(quad a, quad b) { EACH_OF_FOUR(a, -, b); }
static inline quad qmul(quad a, quad b) { EACH_OF_FOUR(a, *, b); }
static inline quad qdiv(quad a, quad b) { EACH_OF_FOUR(a, /, b); }
static inline quad qfma(quad a, quad b, quad c) { return qadd(qmul(a, b), c); }

#if defined(__GNUC__) && LANES == 16
static inline float vsum(vec a) { return _mm512_reduce_add_ps(a); }
static inline int vany_above(vec a, vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
#elif defined(__GNUC__) && LANES == 8
static inline float vsum(vec a) {
    __m128 half = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}
static inline int vany_above(vec a, vec b) { return _mm256_movemask_ps((__m256)(a > b)); }
#else
static inline float vsum(vec a) {
    float lane[LANES], sum = 0;
    vstore(lane, a);
    for (int i = 0; i < LANES; i += 4) sum += (lane[i] + lane[i + 2]) + (lane[i + 1] + lane[i + 3]);
    return sum;
}
static inline int vany_above(vec a, vec b) {
    float left[LANES], right[LANES];
    int any = 0;
    vstore(left, a), vstore(right, b);
    for (int i = 0; i < LANES; i++) any |= left[i] > right[i];
    return any;
}
#endif

/* The sums of four vectors. A transpose lets them share the additions. */
#define TRANSPOSED_SUMS(bits, v) \
    vec ab = _mm##bits##_unpacklo_ps(v[0], v[1]) + _mm##bits##_unpackhi_ps(v[0], v[1]); \
    vec cd = _mm##bits##_unpacklo_ps(v[2], v[3]) + _mm##bits##_unpackhi_ps(v[2], v[3]); \
    vec sums = _mm##bits##_shuffle_ps(ab, cd, 0x44) + _mm##bits##_shuffle_ps(ab, cd, 0xee)
static inline quad vsums(const vec *v) {
#if defined(__GNUC__) && LANES == 16
    TRANSPOSED_SUMS(512, v);
    __m256 half = _mm512_castps512_ps256(sums) + _mm512_extractf32x8_ps(sums, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#elif defined(__GNUC__) && LANES == 8
    TRANSPOSED_SUMS(256, v);
    return _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
#else
    return qmake(vsum(v[0]), vsum(v[1]), vsum(v[2]), vsum(v[3]));
#endif
}
#endif
