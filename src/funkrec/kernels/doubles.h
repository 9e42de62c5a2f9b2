/* Four doubles at once, which compilers do not make of a loop by themselves. */
#ifndef FUNKREC_DOUBLES_H
#define FUNKREC_DOUBLES_H
#include "vector.h"

/* Add to four sums a polynomial in y each. The terms are the constants, and those of y and y * y. */
OPERATION void add_polynomials(double *sums, const double *terms, double y) {
#if LANES > 4
    __m256d ys = _mm256_set1_pd(y);
    __m256d values = _mm256_fmadd_pd(_mm256_loadu_pd(terms + 8), ys, _mm256_loadu_pd(terms + 4));
    values = _mm256_fmadd_pd(values, ys, _mm256_loadu_pd(terms));
    _mm256_storeu_pd(sums, _mm256_add_pd(values, _mm256_loadu_pd(sums)));
#else
    for (int k = 0; k < 4; k++) sums[k] += (terms[8 + k] * y + terms[4 + k]) * y + terms[k];
#endif
}
#endif
