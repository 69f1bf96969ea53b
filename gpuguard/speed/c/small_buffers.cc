// Keeps small buffers for the next array of their size. libgpuarray makes and destroys two CUDA events for each
// allocation, and walks its list of free blocks twice. These come from one block, so they split no other.
enum { SMALLEST = 64, SIZES = 11, BLOCK = 8 << 20, MOST_CONTEXTS = 64, REFERENCES = 513 };

// The first two fields of `gpudata` are common to all of libgpuarray's backends.
struct Buffer { char *start; void *context; };
struct Spare { Buffer *buffer; Spare *next; };
struct Store {
  void *context;
  Buffer *block;
  size_t used;
  Spare *spares[SIZES], *unused;
};

static Operations theirs;
static Store stores[MOST_CONTEXTS];
static Buffer *(*make_buffer)(void *context, char *start, size_t bytes);
static size_t (*size_of)(Buffer *buffer);

static Store *store_of(void *context) {
  for (Store *each = stores; each < stores + MOST_CONTEXTS; each++)
    if (!each->context || each->context == context) return each->context = context, each;
  return NULL;
}

static int rank_of(size_t bytes) {
  int rank = 0;
  while (rank < SIZES && (size_t)SMALLEST << rank < bytes) rank++;
  return rank;
}

static void *alloc(void *context, size_t bytes, void *data, int flags) {
  const int rank = rank_of(bytes);
  Store *store = rank < SIZES && !flags ? store_of(context) : NULL;
  if (store && store->spares[rank]) {
    Spare *spare = store->spares[rank];
    store->spares[rank] = spare->next, spare->next = store->unused, store->unused = spare;
    return spare->buffer;
  }
  if (store && !store->block) store->block = (Buffer *)theirs.alloc(context, BLOCK, NULL, 0);
  const size_t size = (size_t)SMALLEST << rank;
  if (!store || !store->block || store->used + size > BLOCK) return theirs.alloc(context, bytes, data, flags);
  return make_buffer(context, store->block->start + (store->used += size) - size, size);
}

static void release(void *given) {
  Buffer *buffer = (Buffer *)given;
  Store *store = store_of(buffer->context);
  unsigned references = 0;
  if (store && store->block && (size_t)(buffer->start - store->block->start) < BLOCK)
    theirs.property(NULL, buffer, NULL, REFERENCES, &references);
  if (references != 1) return theirs.release(buffer);
  Spare *spare = store->unused ? store->unused : new Spare(), *&first = store->spares[rank_of(size_of(buffer))];
  store->unused = spare->next, spare->buffer = buffer, spare->next = first, first = spare;
}

// Changes the copy of the table that wide_offsets.cc made, which all CUDA contexts share.
extern "C" __attribute__((visibility("default"))) void keep_small_buffers(Context *context, void *(*find)(const char *)) {
  Operations &ours = *context->operations;
  if (theirs.alloc) return;
  make_buffer = (Buffer *(*)(void *, char *, size_t))find("cuda_make_buf");
  size_of = (size_t (*)(Buffer *))find("cuda_get_sz");
  theirs = ours, ours.alloc = alloc, ours.release = release;
}
