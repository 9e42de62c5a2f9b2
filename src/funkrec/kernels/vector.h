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
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int vec_mask __attribute__((vector_size(4 * LANES)));
static inline vec vload(const float *from) { return *(const vec *)from; }
static inline void vstore(float *to, vec a) { *(vec *)to = a; }
static inline vec vsplat(float a) { return a - (vec){0}; }
static inline vec vadd(vec a, vec b) { return a + b; }
static inline vec vmul(vec a, vec b) { return a * b; }
static inline vec vfma(vec a, vec b, vec c) { return a * b + c; }
static inline vec vnonnegative(vec a) { return (vec)((vec_mask)a & ~(a < 0)); }
#else
#define prefetch(address) ((void)0)
typedef struct { float lane[LANES]; } vec;
#define EACH_LANE(value) vec r; for (int i = 0; i < LANES; i++) r.lane[i] = (value); return r
static inline vec vload(const float *from) { EACH_LANE(from[i]); }
static inline void vstore(float *to, vec a) { memcpy(to, &a, sizeof a); }
static inline vec vsplat(float a) { EACH_LANE(a); }
static inline vec vadd(vec a, vec b) { EACH_LANE(a.lane[i] + b.lane[i]); }
static inline vec vmul(vec a, vec b) { EACH_LANE(a.lane[i] * b.lane[i]); }
static inline vec vfma(vec a, vec b, vec c) { return vadd(vmul(a, b), c); }
static inline vec vnonnegative(vec a) { EACH_LANE(a.lane[i] < 0 ? 0 : a.lane[i]); }
#endif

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
#endif
