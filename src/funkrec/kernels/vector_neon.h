/* NEON, which every 64-bit ARM processor has. */
#include <arm_neon.h>

#define LANES 4
#define REGISTERS 32
typedef float32x4_t vec;
typedef float32x4_t quad;

OPERATION unsigned flush_denormals(void) { return 0; }
OPERATION void restore_denormals(unsigned mode) { (void)mode; }

OPERATION vec vload(const float *from) { return vld1q_f32(from); }
OPERATION void vstore(float *to, vec a) { vst1q_f32(to, a); }
OPERATION vec vsplat(float a) { return vdupq_n_f32(a); }
OPERATION vec vadd(vec a, vec b) { return vaddq_f32(a, b); }
OPERATION vec vmul(vec a, vec b) { return vmulq_f32(a, b); }
OPERATION vec vfma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
OPERATION vec vnonnegative(vec a) { return vmaxq_f32(a, vsplat(0)); }
OPERATION float vsum(vec a) { return vaddvq_f32(a); }
OPERATION quad vsums(const vec *v) { return vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3])); }
OPERATION unsigned vabove(vec a, vec b) {
    const uint32_t bits[4] = {1, 2, 4, 8};
    return vaddvq_u32(vandq_u32(vcgtq_f32(a, b), vld1q_u32(bits)));
}

#define qload vload
#define qsplat vsplat
#define qstore vstore
#define qadd vadd
#define qmul vmul
#define qfma vfma
#define qsums vsums
OPERATION quad qsub(quad a, quad b) { return vsubq_f32(a, b); }
OPERATION quad qdiv(quad a, quad b) { return vdivq_f32(a, b); }
OPERATION quad qmake(float a, float b, float c, float d) {
    return vsetq_lane_f32(d, vsetq_lane_f32(c, vsetq_lane_f32(b, vsplat(a), 1), 2), 3);
}
OPERATION quad qload_thirds(const float *from) { return qmake(from[0], from[3], from[6], from[9]); }
OPERATION void qload_pairs(float *const *from, quad *firsts, quad *seconds) {
    quad ab = vcombine_f32(vld1_f32(from[0]), vld1_f32(from[1]));
    quad cd = vcombine_f32(vld1_f32(from[2]), vld1_f32(from[3]));
    *firsts = vuzp1q_f32(ab, cd), *seconds = vuzp2q_f32(ab, cd);
}

#define AS_HALVES vreinterpretq_s16_f32
OPERATION vec xadd_products(vec a, vec b, vec sums) {
    int16x8_t left = AS_HALVES(a), right = AS_HALVES(b);
    int32x4_t low = vmlal_s16(vreinterpretq_s32_f32(sums), vget_low_s16(left), vget_low_s16(right));
    return vreinterpretq_f32_s32(vmlal_high_s16(low, left, right));
}
OPERATION vec xproducts(vec a, vec b) { return xadd_products(a, b, vsplat(0)); }
OPERATION vec xsums_as_floats(vec sums) { return vcvtq_f32_s32(vreinterpretq_s32_f32(sums)); }
OPERATION vec xfma(vec by, vec a, vec b) {
    return vreinterpretq_f32_s16(vqaddq_s16(vqrdmulhq_s16(AS_HALVES(by), AS_HALVES(a)), AS_HALVES(b)));
}
OPERATION quad xdoubled(quad a) {
    int16x4_t four = vqmovn_s32(vcvtnq_s32_f32(a));
    int16x8_t twice = vcombine_s16(four, four);
    return vreinterpretq_f32_s16(vzip1q_s16(twice, twice));
}
