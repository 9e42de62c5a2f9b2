/* Plain loops, for any other processor. */
#include <math.h>

#define LANES 4
#define REGISTERS 16
typedef union { float lane[4]; uint32_t sum[4]; int16_t half[8]; } vec;
typedef vec quad;
#define EACH(field, count, value) vec r; for (int i = 0; i < count; i++) r.field[i] = (value); return r

OPERATION unsigned flush_denormals(void) { return 0; }
OPERATION void restore_denormals(unsigned mode) { (void)mode; }

OPERATION vec vload(const float *from) { vec r; memcpy(&r, from, sizeof r); return r; }
OPERATION void vstore(float *to, vec a) { memcpy(to, &a, sizeof a); }
OPERATION vec vsplat(float a) { EACH(lane, 4, a); }
OPERATION vec vadd(vec a, vec b) { EACH(lane, 4, a.lane[i] + b.lane[i]); }
OPERATION vec vmul(vec a, vec b) { EACH(lane, 4, a.lane[i] * b.lane[i]); }
OPERATION vec vfma(vec a, vec b, vec c) { return vadd(vmul(a, b), c); }
OPERATION vec vnonnegative(vec a) { EACH(lane, 4, a.lane[i] < 0 ? 0 : a.lane[i]); }
OPERATION float vsum(vec a) { return (a.lane[0] + a.lane[2]) + (a.lane[1] + a.lane[3]); }
OPERATION quad vsums(const vec *v) { EACH(lane, 4, vsum(v[i])); }
OPERATION unsigned vabove(vec a, vec b) {
    unsigned bits = 0;
    for (int i = 0; i < 4; i++) bits |= (a.lane[i] > b.lane[i]) << i;
    return bits;
}

#define qload vload
#define qsplat vsplat
#define qstore vstore
#define qadd vadd
#define qmul vmul
#define qfma vfma
#define qsums vsums
OPERATION quad qsub(quad a, quad b) { EACH(lane, 4, a.lane[i] - b.lane[i]); }
OPERATION quad qdiv(quad a, quad b) { EACH(lane, 4, a.lane[i] / b.lane[i]); }
OPERATION quad qmake(float a, float b, float c, float d) { return (quad){{a, b, c, d}}; }
OPERATION quad qload_thirds(const float *from) { return qmake(from[0], from[3], from[6], from[9]); }
OPERATION void qload_pairs(float *const *from, quad *firsts, quad *seconds) {
    for (int i = 0; i < 4; i++) firsts->lane[i] = from[i][0], seconds->lane[i] = from[i][1];
}

OPERATION int16_t saturated(long a) { return a < INT16_MIN ? INT16_MIN : a > INT16_MAX ? INT16_MAX : a; }
OPERATION vec xadd_products(vec a, vec b, vec sums) {
    EACH(sum, 4, sums.sum[i] + a.half[i] * b.half[i] + a.half[i + 4] * b.half[i + 4]);
}
OPERATION vec xproducts(vec a, vec b) { return xadd_products(a, b, vsplat(0)); }
OPERATION vec xsums_as_floats(vec sums) { EACH(lane, 4, (int32_t)sums.sum[i]); }
OPERATION vec xfma(vec by, vec a, vec b) {
    EACH(half, 8, saturated(((by.half[i] * a.half[i] + 0x4000) >> 15) + b.half[i]));
}
OPERATION quad xdoubled(quad a) { EACH(half, 8, saturated(lrintf(a.lane[i / 2]))); }
