/* AVX-512, AVX2 and SSE2. Their intrinsics differ mostly in a prefix. */
#include <immintrin.h>

#if defined(__AVX512F__)
#define LANES 16
#define REGISTERS 32
#define WIDE(name) _mm512_##name
#define AS_INTEGERS _mm512_castps_si512
#define AS_WORDS _mm512_castsi512_ps
typedef __m512 vec;
#elif defined(__AVX2__)
#define LANES 8
#define REGISTERS 16
#define WIDE(name) _mm256_##name
#define AS_INTEGERS _mm256_castps_si256
#define AS_WORDS _mm256_castsi256_ps
typedef __m256 vec;
#else
#define LANES 4
#define REGISTERS 16
#define WIDE(name) _mm_##name
#define AS_INTEGERS _mm_castps_si128
#define AS_WORDS _mm_castsi128_ps
typedef __m128 vec;
#endif
#define ON_INTEGERS(name, a, b) AS_WORDS(WIDE(name)(AS_INTEGERS(a), AS_INTEGERS(b)))
typedef __m128 quad;

/* Factors that shrink towards zero would otherwise slow some processors a hundredfold. */
OPERATION unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
OPERATION void restore_denormals(unsigned mode) { _mm_setcsr(mode); }

OPERATION vec vload(const float *from) { return WIDE(loadu_ps)(from); }
OPERATION void vstore(float *to, vec a) { WIDE(storeu_ps)(to, a); }
OPERATION vec vsplat(float a) { return WIDE(set1_ps)(a); }
OPERATION vec vadd(vec a, vec b) { return WIDE(add_ps)(a, b); }
OPERATION vec vmul(vec a, vec b) { return WIDE(mul_ps)(a, b); }
OPERATION vec vnonnegative(vec a) { return WIDE(max_ps)(vsplat(0), a); }

OPERATION quad qmake(float a, float b, float c, float d) { return _mm_setr_ps(a, b, c, d); }
OPERATION quad qload(const float *from) { return _mm_loadu_ps(from); }
OPERATION quad qsplat(float a) { return _mm_set1_ps(a); }
OPERATION void qstore(float *to, quad a) { _mm_storeu_ps(to, a); }
OPERATION quad qadd(quad a, quad b) { return _mm_add_ps(a, b); }
OPERATION quad qsub(quad a, quad b) { return _mm_sub_ps(a, b); }
OPERATION quad qmul(quad a, quad b) { return _mm_mul_ps(a, b); }
OPERATION quad qdiv(quad a, quad b) { return _mm_div_ps(a, b); }

#if LANES > 4
OPERATION vec vfma(vec a, vec b, vec c) { return WIDE(fmadd_ps)(a, b, c); }
OPERATION quad qfma(quad a, quad b, quad c) { return _mm_fmadd_ps(a, b, c); }
#else
OPERATION vec vfma(vec a, vec b, vec c) { return vadd(vmul(a, b), c); }
OPERATION quad qfma(quad a, quad b, quad c) { return qadd(qmul(a, b), c); }
#endif

#if LANES == 16
OPERATION unsigned vabove(vec a, vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
OPERATION quad folded(vec a) {
    __m256 half = _mm256_add_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1));
    return qadd(_mm256_castps256_ps128(half), _mm256_extractf128_ps(half, 1));
}
#elif LANES == 8
OPERATION unsigned vabove(vec a, vec b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)); }
OPERATION quad folded(vec a) { return qadd(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1)); }
#else
OPERATION unsigned vabove(vec a, vec b) { return _mm_movemask_ps(_mm_cmpgt_ps(a, b)); }
OPERATION quad folded(vec a) { return a; }
#endif

OPERATION float vsum(vec a) {
    quad four = folded(a), two = qadd(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_shuffle_ps(two, two, 1)));
}
/* A transpose lets the four sums share their additions. */
OPERATION quad vsums(const vec *v) {
    vec ab = vadd(WIDE(unpacklo_ps)(v[0], v[1]), WIDE(unpackhi_ps)(v[0], v[1]));
    vec cd = vadd(WIDE(unpacklo_ps)(v[2], v[3]), WIDE(unpackhi_ps)(v[2], v[3]));
    return folded(vadd(WIDE(shuffle_ps)(ab, cd, 0x44), WIDE(shuffle_ps)(ab, cd, 0xee)));
}
OPERATION quad qsums(const quad *v) {
    quad ab = qadd(_mm_unpacklo_ps(v[0], v[1]), _mm_unpackhi_ps(v[0], v[1]));
    quad cd = qadd(_mm_unpacklo_ps(v[2], v[3]), _mm_unpackhi_ps(v[2], v[3]));
    return qadd(_mm_movelh_ps(ab, cd), _mm_movehl_ps(cd, ab));
}
OPERATION quad qload_thirds(const float *from) { return _mm_shuffle_ps(_mm_loadu_ps(from), _mm_loadu_ps(from + 6), 0xcc); }
OPERATION quad two_pairs(const float *a, const float *b) {
    return _mm_loadh_pi(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)a)), (const __m64 *)b);
}
OPERATION void qload_pairs(float *const *from, quad *firsts, quad *seconds) {
    quad ab = two_pairs(from[0], from[1]), cd = two_pairs(from[2], from[3]);
    *firsts = _mm_shuffle_ps(ab, cd, 0x88), *seconds = _mm_shuffle_ps(ab, cd, 0xdd);
}

OPERATION vec xproducts(vec a, vec b) { return ON_INTEGERS(madd_epi16, a, b); }
OPERATION vec xadd_products(vec a, vec b, vec sums) { return ON_INTEGERS(add_epi32, xproducts(a, b), sums); }
OPERATION vec xsums_as_floats(vec sums) { return WIDE(cvtepi32_ps)(AS_INTEGERS(sums)); }
OPERATION vec xscaled(vec by, vec a) {
#if LANES > 4 || defined(__SSSE3__)
    return ON_INTEGERS(mulhrs_epi16, by, a);
#else
    __m128i high = _mm_mulhi_epi16(AS_INTEGERS(by), AS_INTEGERS(a));
    __m128i low = _mm_srli_epi16(_mm_mullo_epi16(AS_INTEGERS(by), AS_INTEGERS(a)), 14);
    return AS_WORDS(_mm_add_epi16(_mm_add_epi16(high, high), _mm_avg_epu16(low, _mm_setzero_si128())));
#endif
}
OPERATION vec xfma(vec by, vec a, vec b) { return ON_INTEGERS(adds_epi16, xscaled(by, a), b); }
OPERATION quad xdoubled(quad a) {
    __m128i whole = _mm_cvtps_epi32(a), halves = _mm_packs_epi32(whole, whole);
    return _mm_castsi128_ps(_mm_unpacklo_epi16(halves, halves));
}
