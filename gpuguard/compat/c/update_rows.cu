// `x[rows] += y` or `x[rows] = y`, for matrices. rows.py fills in the dollars. Strides count bytes.
#include "cluda.h"

enum { ADD, FORGET, CLAIM, ASSIGN };

// The last value that is assigned to a row wins, as in NumPy. So an assignment takes three launches, of which the
// first two find that value's position, and leave it in `last`.
KERNEL void update_rows(ga_int phase, ga_size count, ga_size columns, ga_ssize height,
                        GLOBAL_MEM char *x, ga_size x_offset, ga_ssize x_down, ga_ssize x_across,
                        GLOBAL_MEM const char *y, ga_size y_offset, ga_ssize y_down, ga_ssize y_across,
                        GLOBAL_MEM const char *rows, ga_size rows_offset, ga_ssize rows_stride,
                        GLOBAL_MEM ga_uint *last, GLOBAL_MEM ga_int *is_out_of_bounds) {
  for (ga_size item = (ga_size)GID_0 * LDIM_0 + LID_0; item < count * columns; item += (ga_size)GDIM_0 * LDIM_0) {
    const ga_ssize i = item / columns, j = item - i * columns;
    ga_ssize row = *(GLOBAL_MEM const $index *)(rows + rows_offset + i * rows_stride);
    if (row < 0) row += height;
    if (row < 0 || row >= height) *is_out_of_bounds = 1;
    else if (phase == FORGET) last[row] = 0;
    else if (phase == CLAIM) $atomic_max(last + row, (ga_uint)i);
    else {
      GLOBAL_MEM $item *target = (GLOBAL_MEM $item *)(x + x_offset + row * x_down + j * x_across);
      const $item value = *(GLOBAL_MEM const $item *)(y + y_offset + i * y_down + j * y_across);
      if (phase == ADD) $atomic_add(target, value);
      else if (last[row] == i) *target = value;
    }
  }
}
