/* Short names for the primitives at the lane width LANE_BITS, whatever it is where they are used.
 */
#ifndef FP8REF_LANES_H
#define FP8REF_LANES_H

#define JOIN_EXPANDED(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_EXPANDED(a, b, c)
#define PER_WIDTH(name) JOIN(name, _, LANE_BITS)

#define lane JOIN(uint, LANE_BITS, _t)
#define lanes JOIN(u, LANE_BITS, v)
#define signed_lanes JOIN(i, LANE_BITS, v)
#define real JOIN(real, LANE_BITS, _t)
#define reals JOIN(f, LANE_BITS, v)
#define LANE_COUNT (VECTOR_BYTES * 8 / LANE_BITS)
#define TOP_BIT ((lane)((lane)1 << (LANE_BITS - 1)))

#define all(scalar) ((lanes){0} + (lane)(scalar))
#define all_reals(scalar) ((reals){0} + (real)(scalar))
#define any(v) any_set((u8v)(v))
#define lesser(a, b) ((lanes)unsigned_min(LANE_BITS, (u8v)(a), (u8v)(b)))
#define greater(a, b) ((lanes)unsigned_max(LANE_BITS, (u8v)(a), (u8v)(b)))
#define excess(a, b) ((lanes)unsigned_excess(LANE_BITS, (u8v)(a), (u8v)(b)))
#define choose(mask, a, b) ((lanes)select_bytes((u8v)(mask), (u8v)(a), (u8v)(b)))
#define by_sign(negative, codes) choose(negative, all((codes)[1]), all((codes)[0]))

/* Masks. */
#define equal(a, b) ((lanes)((a) == (b)))
#define above(a, b) ((lanes)((signed_lanes)((a) ^ TOP_BIT) > (signed_lanes)((b) ^ TOP_BIT)))
#define top_bit_set(v) ((lanes)((signed_lanes)(v) < 0))

#endif
