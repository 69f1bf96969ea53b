// The kernels that carry a step's operands into a recording, and its results out.
#include "cluda.h"

WITHIN_KERNEL void copy_word(char *to, const char *from, unsigned bytes) {
  if (bytes == 16) *(uint4 *)to = *(const uint4 *)from;
  else if (bytes == 8) *(ga_ulong *)to = *(const ga_ulong *)from;
  else if (bytes == 4) *(ga_uint *)to = *(const ga_uint *)from;
  else if (bytes == 2) *(ga_ushort *)to = *(const ga_ushort *)from;
  else *to = *from;
}

// A graph holds several steps, of which this one comes `later` than the first. One past the end copies nothing.
KERNEL void transfer(Table *table, int first_slot, int phase, int later, Blocks blocks) {
  unsigned number = 0;
  while (GID_0 >= blocks.ends[number]) number++;
  const unsigned first_block = number ? blocks.ends[number - 1] : 0;
  const unsigned threads = (blocks.ends[number] - first_block) * THREADS;
  const Slot slot = ((const Slot *)table->slots)[first_slot + number];
  const long long step = (phase == LAST_SCATTER ? table->its_copy : table->first_step) + later;
  if (step >= table->steps) return;
  char *row = slot.moving + (slot.first_row + step) % slot.rows * slot.row_stride;
  for (unsigned word = (GID_0 - first_block) * THREADS + LID_0; word < slot.words; word += threads) {
    char *fixed = slot.fixed, *moving = row;
    unsigned rest = word;
#pragma unroll
    for (int axis = 0; axis < MOST_AXES; axis++)
      if (axis < slot.ndim) {
        const unsigned outer = axis + 1 < slot.ndim ? rest / slot.lengths[axis] : 0;
        const unsigned at = rest - outer * slot.lengths[axis];
        fixed += at * slot.fixed_strides[axis], moving += at * slot.moving_strides[axis], rest = outer;
      }
    copy_word(phase >= SCATTER ? moving : fixed, phase >= SCATTER ? fixed : moving, slot.word_bytes);
  }
  if (!GID_0 && !LID_0 && phase == GATHER && !later) table->its_copy = step;
  if (!GID_0 && !LID_0 && phase == LAST_SCATTER) table->first_step = step + 1;
}

// A graph of kernels alone runs sooner than one with the driver's copies among them. With no source it writes zeros.
KERNEL void copy(char *to, const char *from, ga_size words, unsigned word_bytes) {
  const uint4 zeros = {0, 0, 0, 0};
  for (ga_size word = GID_0 * THREADS + LID_0; word < words; word += GDIM_0 * THREADS)
    copy_word(to + word * word_bytes, from ? from + word * word_bytes : (const char *)&zeros, word_bytes);
}
