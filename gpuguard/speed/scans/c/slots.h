// What the host and the kernels of transfer.cu share.
enum { MOST_AXES = 6, MOST_SLOTS = 256, THREADS = 256 };
enum Phase { ONCE, GATHER, SCATTER, LAST_SCATTER };

// A copy between a recording's fixed buffer and the array of a call. Strides count bytes, and lengths count words.
struct Slot {
  char *fixed, *moving;
  long long row_stride, first_row, rows;  // step `i` takes row `(first_row + i) % rows` of the moving array
  long long fixed_strides[MOST_AXES], moving_strides[MOST_AXES];  // innermost first
  unsigned lengths[MOST_AXES], ndim, words, word_bytes;
};

struct Table {
  long long steps, first_step, its_copy;  // the last scatter reads the copy, since it changes the first
  Slot slots[1];
};

// For each slot of a phase, the first block of the next.
struct Blocks { unsigned ends[MOST_SLOTS]; };
