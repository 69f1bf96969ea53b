// The k largest items of each row, or the -k smallest, in the row's order. reductions.py fills in the dollars.
#include "cluda.h"
#define SIGN ((ga_ulong)1 << ($bits - 1))

// Turn an item's bits into a number that is larger for a better item. NumPy sorts a NaN last, but for k = -1
// the CPU takes a minimum, which is the NaN.
WITHIN_KERNEL ga_ulong key_of(ga_ulong item, ga_ssize k) {
  const ga_ulong most = SIGN | (SIGN - 1), magnitude = item & (SIGN - 1), of_nan = k == -1 ? 0 : most, key = $key;
  return k > 0 ? key : most - key;
}

// The array is contiguous, so the items of a row lie `step` apart. One block of threads takes a row at a time.
KERNEL void top_k(GLOBAL_MEM const $word *x, ga_size offset, GLOBAL_MEM $word *values, GLOBAL_MEM $index *places,
                  ga_size rows, ga_size length, ga_size step, ga_ssize k) {
  LOCAL_MEM ga_uint counts[16], better_in[1024], ties_in[1024];
  const ga_size wanted = k > 0 ? k : -k, share = (length + LDIM_0 - 1) / LDIM_0;
  const ga_size begin = LID_0 * share, end = begin + share < length ? begin + share : length;
  for (ga_size row = GID_0; row < rows; row += GDIM_0) {
    GLOBAL_MEM const $word *items = x + offset / sizeof *x + row / step * length * step + row % step;

    // Find the kth key, four bits at a time, and how many of the items that have it are wanted.
    ga_ulong kth = 0;
    ga_uint ties_wanted = wanted;
    for (ga_int shift = $bits - 4; shift >= 0; shift -= 4) {
      local_barrier();
      if (LID_0 < 16) counts[LID_0] = 0;
      local_barrier();
      for (ga_size i = LID_0; i < length; i += LDIM_0) {
        const ga_ulong leading = key_of(items[i * step], k) >> shift;
        if (leading >> 4 == kth) atom_add_Il(counts + (leading & 15), 1);
      }
      local_barrier();
      ga_int digit = 15;
      while (counts[digit] < ties_wanted) ties_wanted -= counts[digit--];
      kth = kth << 4 | digit;
    }

    // Each thread writes its share of the row, after what the earlier threads write.
    ga_uint better = 0, ties = 0;
    for (ga_size i = begin; i < end; i++) better += key_of(items[i * step], k) > kth, ties += key_of(items[i * step], k) == kth;
    better_in[LID_0] = better, ties_in[LID_0] = ties;
    local_barrier();
    better = ties = 0;
    for (ga_size thread = 0; thread < LID_0; thread++) better += better_in[thread], ties += ties_in[thread];
    ga_size at = (row / step * wanted + better + (ties < ties_wanted ? ties : ties_wanted)) * step + row % step;
    for (ga_size i = begin; i < end; i++) {
      const ga_ulong key = key_of(items[i * step], k);
      if (key > kth || (key == kth && ties++ < ties_wanted)) {
        if ($has_values) values[at] = items[i * step];
        if ($has_places) places[at] = i;
        at += step;
      }
    }
  }
}
