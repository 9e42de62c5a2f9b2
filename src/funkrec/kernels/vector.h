/* Vector operations, for the instruction set that this file is compiled for.

   A `vec` has LANES words, and a `quad` has four. A word is a float, or in the functions that start
   with x, two 16-bit integers. */
#ifndef FUNKREC_VECTOR_H
#define FUNKREC_VECTOR_H
#include <stdint.h>
#include <string.h>

/* Kernels specialise a function by calling it with constants, which needs it inlined. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#else
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#endif
#define OPERATION static CYTHON_INLINE

#if defined(__x86_64__) || defined(_M_X64)
#include "vector_x86.h"
#elif defined(__aarch64__) || defined(_M_ARM64)
#include "vector_neon.h"
#else
#include "vector_plain.h"
#endif

#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address)
#define prefetch_to_write(address) __builtin_prefetch(address, 1)
#define lowest_bit __builtin_ctz
#else
#include <intrin.h>
#ifdef _M_X64
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define prefetch(address) __prefetch(address)
#endif
#define prefetch_to_write prefetch
OPERATION int lowest_bit(unsigned bits) {
    unsigned long place;
    _BitScanForward(&place, bits);
    return place;
}
#endif

/* Of a mask with a bit for each lane. */
#if LANES > 4
#define count_bits _mm_popcnt_u32
#else
OPERATION int count_bits(unsigned bits) { return 0x4332322132212110ULL >> 4 * bits & 15; }
#endif

OPERATION void qscatter(float *const *to, quad a) {
    float lane[4];
    qstore(lane, a);
    *to[0] = lane[0], *to[1] = lane[1], *to[2] = lane[2], *to[3] = lane[3];
}
#endif
