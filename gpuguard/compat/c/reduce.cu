// Reduces any axes of an array. reductions.py fills in the dollars, and reduce.h plans the launches.
#include "cluda.h"

// `axes` holds a length and a stride for each axis, outermost first.
WITHIN_KERNEL ga_ssize locate(ga_size index, const ga_ssize *axes, int count) {
  ga_ssize at = 0;
  for (int axis = count - 1; axis > 0; axis--)
    if (axes[2 * axis] > 1) {
      const ga_size rest = index / axes[2 * axis];
      at += (ga_ssize)(index - rest * axes[2 * axis]) * axes[2 * axis + 1];
      index = rest;
    }
  return at + (ga_ssize)index * axes[1];
}

WITHIN_KERNEL $total load(GLOBAL_MEM const char *at, int is_total) {
  if (is_total) return *(GLOBAL_MEM const $total *)at;
  $work item = $read(*(GLOBAL_MEM const $item *)at);
  $prepare
  return item;
}

WITHIN_KERNEL $total combine($total a, $total b) {
  $combine
  return a;
}

// `lanes` threads, `gap` apart, share a result. So do the blocks along the grid's second axis, and if there are several
// each writes a total, for a second launch to read. The order of the operations depends only on the layout.
KERNEL void reduce(GLOBAL_MEM const char *x, ga_size x_offset, GLOBAL_MEM char *z, ga_size z_offset, ga_size results,
                   ga_size count, ga_uint lanes, ga_uint gap, ga_int reads_totals, $axis_parameters) {
  LOCAL_MEM $total totals[256];
  const ga_ssize kept[] = {$kept}, reduced[] = {$reduced};
  const ga_uint thread = LID_0, lane = thread / gap % lanes, width = LDIM_0 / lanes;
  for (ga_size first = (ga_size)GID_0 * width; first < results; first += (ga_size)GDIM_0 * width) {
    const ga_size result = first + thread / (gap * lanes) * gap + thread % gap;
    $total total = 0;
    if (result < results) {
      GLOBAL_MEM const char *items = x + x_offset + locate(result, kept, sizeof kept / 16);
      total = $identity;
      const ga_size stride = (ga_size)GDIM_1 * lanes;
      ga_size i = (ga_size)GID_1 * lanes + lane;
      for (; i + 3 * stride < count; i += 4 * stride) {  // four reads are under way at once
        ga_ssize at[4];
        $total four[4];
        for (int j = 0; j < 4; j++) at[j] = locate(i + j * stride, reduced, sizeof reduced / 16);
        if (reads_totals) for (int j = 0; j < 4; j++) four[j] = load(items + at[j], 1);
        else for (int j = 0; j < 4; j++) four[j] = load(items + at[j], 0);
        for (int j = 0; j < 4; j++) total = combine(total, four[j]);
      }
      for (; i < count; i += stride) total = combine(total, load(items + locate(i, reduced, sizeof reduced / 16), reads_totals));
    }
    for (ga_uint others = lanes / 2; others; others /= 2) {
      totals[thread] = total;
      local_barrier();
      if (lane < others) total = combine(total, totals[thread + others * gap]);
      local_barrier();
    }
    if (!lane && result < results) {
      if (GDIM_1 > 1) ((GLOBAL_MEM $total *)z)[result * GDIM_1 + GID_1] = total;
      else ((GLOBAL_MEM $result *)(z + z_offset))[result] = $write(total);
    }
  }
}
