/* The NEON target, for AArch64. avx2.c and x86.h say what each primitive does. */
#include "../kernels.h"

#ifdef FP8REF_HAS_NEON
#include <arm_neon.h>

static bool supported(void) {
    return true;
}

#define VECTOR_BYTES 16
#include "types.h"

#define APPLY_8(name, a, b) ((u8v)name##_u8((uint8x16_t)(a), (uint8x16_t)(b)))
#define APPLY_16(name, a, b) ((u8v)name##_u16((uint16x8_t)(a), (uint16x8_t)(b)))
#define APPLY_32(name, a, b) ((u8v)name##_u32((uint32x4_t)(a), (uint32x4_t)(b)))
#define APPLY_64(name, a, b) ((u8v)name##_u64((uint64x2_t)(a), (uint64x2_t)(b)))
#define APPLY(name, bits, a, b)                                                                    \
    (bits == 8 ? APPLY_8(name, a, b) : bits == 16 ? APPLY_16(name, a, b) : APPLY_32(name, a, b))

/* One pairwise step brings every lane into the low half, and is quicker than a whole reduction. */
INLINE bool any_set(u8v v) {
    return ((u64v)APPLY_32(vpmaxq, v, v))[0] != 0;
}

INLINE u8v select_bytes(u8v mask, u8v if_set, u8v if_clear) {
    return (u8v)vbslq_u8((uint8x16_t)mask, (uint8x16_t)if_set, (uint8x16_t)if_clear);
}

INLINE u8v unsigned_min(int bits, u8v a, u8v b) {
    return APPLY(vminq, bits, a, b);
}

INLINE u8v unsigned_max(int bits, u8v a, u8v b) {
    return APPLY(vmaxq, bits, a, b);
}

INLINE uint32_t largest_lane(u32v v) {
    return vmaxvq_u32((uint32x4_t)v);
}

INLINE u8v unsigned_excess(int bits, u8v a, u8v b) {
    return APPLY(vqsubq, bits, a, b);
}

/* Each lane by the signed count in its lowest byte: leftward, or rightward if that is negative. */
INLINE u8v shift_each(int bits, u8v v, u8v counts) {
    return bits == 8    ? (u8v)vshlq_u8((uint8x16_t)v, (int8x16_t)counts)
           : bits == 16 ? (u8v)vshlq_u16((uint16x8_t)v, (int16x8_t)counts)
                        : (u8v)vshlq_u32((uint32x4_t)v, (int32x4_t)counts);
}

INLINE u8v shift_all_left(int bits, u8v v, int count) {
    return shift_each(bits, v, (u8v){0} + (uint8_t)count);
}

INLINE u8v repeat_table(const uint8_t table[16]) {
    return load(table);
}

INLINE u8v look_up(u8v table, int base, u8v index) {
    return APPLY_8(vqtbl1q, table, base ? APPLY_8(vqaddq, index, (u8v){0} + (uint8_t)base) : index);
}

INLINE pair shift_apart(int bits, u8v v, int base, u8v count) {
    /* Long enough to empty any lane, and short enough for a signed byte. */
    u8v longest = bits == 8    ? (u8v){0} + 64
                  : bits == 16 ? (u8v)((u16v){0} + 64)
                               : (u8v)((u32v){0} + 64);
    count = unsigned_min(bits, count, longest);
    return (pair){shift_each(bits, v, (uint8_t)-base - count),
                  shift_each(bits, v, (uint8_t)(bits - base) - count)};
}

INLINE u64v multiply_low_halves(u64v a, u64v b) {
    return (u64v)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}

#define APPLY_REAL(name, bits, v)                                                                  \
    (bits == 32 ? (u8v)name##_f32((float32x4_t)(v)) : (u8v)name##_f64((float64x2_t)(v)))

INLINE u8v square_root(int bits, u8v v) {
    return APPLY_REAL(vsqrtq, bits, v);
}

INLINE u8v round_to_integer(int bits, u8v v, fp8ref_rounding rounding) {
    switch (rounding) {
        case FP8REF_TOWARD_ZERO: return APPLY_REAL(vrndq, bits, v);
        case FP8REF_TOWARD_POSITIVE: return APPLY_REAL(vrndpq, bits, v);
        case FP8REF_TOWARD_NEGATIVE: return APPLY_REAL(vrndmq, bits, v);
        default: return APPLY_REAL(vrndnq, bits, v);
    }
}

typedef struct {
    uint64_t control, status;
} float_state;

/* Writing the control register stalls the pipeline, so it is left alone if it is zero already. */
INLINE float_state enter_default_float_state(void) {
    float_state saved;
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved.control));
    __asm__ volatile("mrs %0, fpsr" : "=r"(saved.status) : : "memory");
    if (saved.control)
        __asm__ volatile("msr fpcr, xzr" : : : "memory");
    return saved;
}

INLINE void restore_float_state(float_state saved) {
    if (saved.control)
        __asm__ volatile("msr fpcr, %0" : : "r"(saved.control) : "memory");
    __asm__ volatile("msr fpsr, %0" : : "r"(saved.status) : "memory");
}

INLINE pair unzip(int bits, u8v a, u8v b) {
    return (pair){APPLY(vuzp2q, bits, a, b), APPLY(vuzp1q, bits, a, b)};
}

INLINE pair top_bytes(const char *words) {
    uint8x16x4_t ranks = vld4q_u8((const uint8_t *)words);
    u8v rest = (u8v)ranks.val[0] | (u8v)ranks.val[1];
    return (pair){(u8v)ranks.val[3], (u8v)ranks.val[2] | unsigned_min(8, rest, (u8v){0} + 1)};
}

INLINE pair zip(int bits, u8v high, u8v low) {
    if (bits == 64)
        return (pair){APPLY_64(vzip2q, low, high), APPLY_64(vzip1q, low, high)};
    return (pair){APPLY(vzip2q, bits, low, high), APPLY(vzip1q, bits, low, high)};
}

/* Those two keep the lanes in order, which leaves these nothing to do. */
INLINE u8v gather(int vectors, u8v v) {
    (void)vectors;
    return v;
}

INLINE u8v scatter(int vectors, u8v v) {
    return gather(vectors, v);
}

INLINE u32v load_widened(const void *source, int size) {
    if (size == 4)
        return (u32v)load(source);
    if (size == 2)
        return (u32v)vmovl_u16((uint16x4_t)vld1_u8(source));
    uint32_t bytes;
    __builtin_memcpy(&bytes, source, sizeof bytes);
    return (u32v)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(bytes))));
}

INLINE void store_narrowed(int bits, void *destination, u8v v, int size) {
    if (bits == 8 * size) {
        store(destination, v);
    } else if (bits == 16) {
        vst1_u8(destination, vmovn_u16((uint16x8_t)v));
    } else if (size == 2) {
        vst1_u8(destination, (uint8x8_t)vmovn_u32((uint32x4_t)v));
    } else {
        uint32_t bytes = ((u32v)look_up(v, 0, (u8v){0, 4, 8, 12}))[0];
        __builtin_memcpy(destination, &bytes, sizeof bytes);
    }
}

INLINE f32v load_float16(const void *source) {
    return (f32v)vcvt_f32_f16((float16x4_t)vld1_u8(source));
}

INLINE void store_float16(void *destination, f32v v) {
    vst1_u8(destination, (uint8x8_t)vcvt_f16_f32((float32x4_t)v));
}

#define TARGET fp8ref_neon
#define TARGET_NAME "neon"
#include "target.h"

#endif
