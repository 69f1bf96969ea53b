// Records a step's launches as a CUDA graph, and replays them. recorder.py calls it, and always holds the GIL.
#include <Python.h>
#include <dlfcn.h>
#include <gpuarray/array.h>
#include <gpuarray/error.h>
#include <gpuarray/extension.h>
#include <gpuarray/kernel.h>
#include <gpuarray/util.h>
#include <gpuarray.h>  // pygpu's
#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))
// Each of these functions returns 0 on success. libgpuarray has loaded their libraries.
#define CALL(library, name, ...) call(dlsym(library, #name), __VA_ARGS__)
#define CUDA(...) CALL(driver, __VA_ARGS__)
template <class... Arguments> static int call(void *function, Arguments... arguments) {
  return !function || ((int (*)(Arguments...))function)(arguments...);
}

static const size_t MOST_SCRATCH = 1 << 30, WORKSPACES = 4, MOST_LAUNCHES = 20000, MOST_BUFFERS = 2000;
static void *driver, *blas;
static Operations theirs;

static const GpuArray &array_in(PyObject *list, size_t at) { return ((PyGpuArrayObject *)PyList_GET_ITEM(list, at))->ga; }
static char *address(const void *buffer, size_t offset) { return *(char **)buffer + offset; }
static unsigned blocks_for(size_t bytes) { return std::min<size_t>(bytes / (16 * THREADS) + 1, 1024); }

struct Current {
  Current(Context *context) { CUDA(cuCtxPushCurrent_v2, context->cuda_context); }
  ~Current() { CUDA(cuCtxPopCurrent_v2, (void *)NULL); }
};

// One of a recording's buffers, which a phase fills or empties.
struct Fixed {
  char *start;
  int typecode;
  long long first_row;
  std::vector<size_t> shape;
  std::vector<ssize_t> strides;

  // Plan the copy, in as few axes and as wide words as both layouts allow. Return whether `x` fits.
  bool plan(const GpuArray &x, Slot &slot) const {
    const size_t has_rows = x.nd - shape.size();
    if (has_rows > 1 || x.typecode != typecode || !std::equal(shape.begin(), shape.end(), x.dimensions + has_rows))
      return false;
    slot = Slot{start, address(x.data, x.offset), has_rows ? x.strides[0] : 0, first_row,
                has_rows ? (long long)x.dimensions[0] : 1};
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < shape.size(); axis++)
      if (shape[axis] != 1) axes.push_back(axis);
    std::sort(axes.begin(), axes.end(), [&](size_t a, size_t b) { return labs(strides[a]) < labs(strides[b]); });
    // The bytes that are contiguous on both sides make a run, and the other axes step from run to run.
    size_t run = gpuarray_get_elsize(typecode), next = 0;
    for (; next < axes.size() && strides[axes[next]] == run && x.strides[has_rows + axes[next]] == run; next++)
      run *= shape[axes[next]];
    size_t all = 16 | run | (size_t)slot.fixed | (size_t)slot.moving | slot.row_stride, runs = 1;
    for (slot.ndim = 1; next < axes.size(); next++, slot.ndim++) {
      if (slot.ndim == MOST_AXES) return false;
      runs *= slot.lengths[slot.ndim] = shape[axes[next]];
      all |= slot.fixed_strides[slot.ndim] = strides[axes[next]];
      all |= slot.moving_strides[slot.ndim] = x.strides[has_rows + axes[next]];
    }
    slot.fixed_strides[0] = slot.moving_strides[0] = slot.word_bytes = all & -all;
    slot.words = runs * (slot.lengths[0] = run / slot.word_bytes);
    return slot.rows > 0 && runs * run <= MOST_SCRATCH;
  }
};

struct Recording {
  void *graph = NULL;
  std::vector<Fixed> buffers;
  std::vector<void *> kernels;  // libgpuarray would unload those that leave its cache
  Blocks once = {};
  int steps = 1;
};

// No recording keeps a value from one call to the next, so all those of a context lie over the same scratch memory.
struct Recorder {
  struct Slab { char *start; size_t bytes, used; };
  Context *context;
  void *stream;
  GpuKernel transfer, copy;
  std::vector<Slab> slabs;
  std::map<long, Recording> recordings;  // oldest first; the last may be in the making
  long last_number;
  size_t launches;
  Table *table;
  char *workspaces;
  const char *fault;

  // As cuBLAS's manual advises. With less, it takes slower kernels.
  size_t workspace_bytes() const { return (atoi(context->bin_id + strlen("compute_")) >= 90 ? 32 : 4) << 20; }

  char *take(size_t bytes) {
    bytes = (bytes + 256) / 256 * 256;
    size_t held = 0, free = 0, total = 0;
    for (Slab &slab : slabs) {
      if (slab.bytes - slab.used >= bytes) return slab.start + (slab.used += bytes) - bytes;
      held += slab.bytes;
    }
    Current current(context);
    CUDA(cuMemGetInfo_v2, &free, &total);
    const size_t room = std::min(MOST_SCRATCH - held, free / 4);
    Slab slab = {NULL, std::min(room, std::max(bytes, std::max(held / 4, (size_t)8 << 20))), bytes};
    if (bytes > room || CUDA(cuMemAlloc_v2, &slab.start, slab.bytes)) return refuse("a step takes too much memory"), slab.start;
    slabs.push_back(slab);
    return slab.start;
  }

  int refuse(const char *why) { return fault = fault ? fault : why, GA_MISC_ERROR; }

  int launch(int first_slot, int phase, int later, Blocks &blocks) {
    size_t count = *std::max_element(blocks.ends, blocks.ends + MOST_SLOTS), threads = THREADS;
    void *arguments[] = {&table, &first_slot, &phase, &later, &blocks};
    return count ? GpuKernel_call(&transfer, 1, &count, &threads, 0, arguments) : 0;
  }

  void forget(long number) {
    if (!recordings.count(number)) return;
    Current current(context);
    if (recordings[number].graph) CUDA(cuGraphExecDestroy, recordings[number].graph);
    for (void *kernel : recordings[number].kernels) theirs.kernel_release(kernel), launches--;
    recordings.erase(number);
  }

  void give_back() {
    refuse("the GPU's memory ran out");
    Current current(context);
    CUDA(cuStreamSynchronize, context->stream);
    while (!recordings.empty()) forget(recordings.begin()->first);
    for (Slab &slab : slabs) CUDA(cuMemFree_v2, slab.start);
    slabs.clear();
  }
};

static std::map<void *, Recorder> &recorders = *new std::map<void *, Recorder>;
static thread_local Recorder *capturing;
static std::mutex swapping;  // pygpu waits for the context's stream without the GIL

// While a thread captures, its context launches on the recorder's stream. It holds the GIL all that time, so no other
// thread sees the exchange.
struct Capture {
  Recorder &recorder;
  std::lock_guard<std::mutex> lock;

  Capture(Recorder &recorder) : recorder(recorder), lock(swapping) { exchange(), capturing = &recorder; }
  ~Capture() { exchange(), capturing = NULL; }
  void exchange() { std::swap(recorder.context->stream, recorder.stream); }
};

static void *alloc(void *context, size_t bytes, void *data, int flags) {
  if (capturing) {
    if (flags & GA_BUFFER_INIT) capturing->refuse("an op copies from the host");
    char *start = capturing->take(bytes);
    auto make = (void *(*)(void *, char *, size_t))gpuarray_get_extension("cuda_make_buf");
    return start ? make(context, start, bytes) : NULL;
  }
  void *buffer = theirs.alloc(context, bytes, data, flags);
  if (buffer || !recorders.count(context)) return buffer;
  recorders[context].give_back();
  return theirs.alloc(context, bytes, data, flags);
}

static int copy(char *target, const char *source, size_t bytes) {
  const size_t all = 16 | bytes | (size_t)target | (size_t)source;
  unsigned word_bytes = all & -all;
  size_t words = bytes / word_bytes, blocks = blocks_for(bytes), threads = THREADS;
  void *arguments[] = {&target, &source, &words, &word_bytes};
  return GpuKernel_call(&capturing->copy, 1, &blocks, &threads, 0, arguments);
}

static int move(void *to, size_t to_offset, void *from, size_t from_offset, size_t bytes) {
  if (!capturing || !bytes) return theirs.move(to, to_offset, from, from_offset, bytes);
  return copy(address(to, to_offset), address(from, from_offset), bytes);
}

static int fill(void *buffer, size_t offset, int byte) {
  size_t bytes = 0;
  if (capturing && !byte) gpudata_property((gpudata *)buffer, GA_BUFFER_PROP_SIZE, &bytes);
  return bytes > offset ? copy(address(buffer, offset), NULL, bytes - offset) : theirs.fill(buffer, offset, byte);
}

// In a capture, the driver would give stale data and no error.
static int read_buffer(void *to, void *from, size_t offset, size_t bytes) {
  return capturing ? capturing->refuse("an op copies to the host") : theirs.read(to, from, offset, bytes);
}

static int write_buffer(void *to, size_t offset, const void *from, size_t bytes) {
  return capturing ? capturing->refuse("an op copies from the host") : theirs.write(to, offset, from, bytes);
}

static int sync_buffer(void *buffer) {
  if (capturing) return capturing->refuse("an op waits for the GPU");
  const Context *context = ((Context **)buffer)[1];
  Current current((Context *)context);
  swapping.lock();
  void *stream = context->stream;
  swapping.unlock();
  return CUDA(cuStreamSynchronize, stream) ? theirs.sync(buffer) : 0;  // it words the error
}

static int kernel_call(void *kernel, unsigned ndim, const size_t *blocks, const size_t *threads, size_t shared, void **arguments) {
  if (capturing) {
    theirs.kernel_retain(kernel);
    capturing->recordings[capturing->last_number].kernels.push_back(kernel), capturing->launches++;
  }
  return theirs.kernel_call(kernel, ndim, blocks, threads, shared, arguments);
}

// Compare the private fields with what the public functions say of them.
static bool has_known_layout(Context *context) {
  void *error_buffer = NULL;
  const char *bin_id = NULL;
  auto stream_of = (void *(*)(void *))gpuarray_get_extension("cuda_get_stream");
  gpucontext_property((gpucontext *)context, GA_CTX_PROP_ERRBUF, &error_buffer);
  gpucontext_property((gpucontext *)context, GA_CTX_PROP_BIN_ID, &bin_id);
  return context->error_buffer == error_buffer && context->bin_id == bin_id && context->stream == stream_of(context) &&
         context->copy_stream == context->stream && context->blas_handle;
}

// Returns why nothing can be recorded on this context, or NULL.
EXPORTED const char *attach(Context *context, const char *source) {
  driver = dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), blas = dlopen("libcublas.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!has_known_layout(context)) return "this build of libgpuarray has an unknown layout";
  if (!driver || !blas || !dlsym(driver, "cuGraphInstantiateWithFlags") || !dlsym(blas, "cublasSetWorkspace_v2"))
    return "it takes CUDA 11.4 or newer";
  Current current(context);
  Recorder recorder = {context};
  const int types[] = {GA_SIZE, GA_SIZE, GA_SIZE, GA_SIZE, GA_SIZE}, NON_BLOCKING = 1;  // only a buffer's type is looked at
  if (GpuKernel_init(&recorder.transfer, (gpucontext *)context, 1, &source, NULL, "transfer", 5, types, 0, NULL) ||
      GpuKernel_init(&recorder.copy, (gpucontext *)context, 1, &source, NULL, "copy", 4, types, 0, NULL) ||
      CUDA(cuStreamCreate, &recorder.stream, NON_BLOCKING))
    return "the recorder's kernels do not build";
  recorders[context] = recorder;
  Operations &ours = *context->operations;  // the copy that wide_offsets.cc made
  if (ours.alloc != alloc) {
    theirs = ours;
    ours.alloc = alloc, ours.move = move, ours.fill = fill, ours.read = read_buffer, ours.write = write_buffer;
    ours.sync = sync_buffer, ours.kernel_call = kernel_call;
  }
  return NULL;
}

// Begins a recording, and returns its number.
EXPORTED long begin(Context *context) {
  Recorder &recorder = recorders[context];
  while (recorder.launches > MOST_LAUNCHES) recorder.forget(recorder.recordings.begin()->first);
  for (Recorder::Slab &slab : recorder.slabs) slab.used = 0;
  recorder.fault = NULL;
  // These two come first, and so have one place for as long as there are slabs.
  recorder.workspaces = recorder.take(WORKSPACES * recorder.workspace_bytes());
  recorder.table = (Table *)recorder.take(sizeof(Table) + MOST_BUFFERS * sizeof(Slot));
  const int RELAXED = 2;  // other threads go on, and kernels may be loaded
  Current current(context);
  if (CUDA(cuStreamBeginCapture_v2, recorder.stream, RELAXED)) recorder.refuse("the driver begins no capture");
  return ++recorder.last_number;
}

// Calls a function that is written in C, and records its launches. If it uses cuDNN, that library and its handle follow.
EXPORTED PyObject *capture(Context *context, PyObject *function, int workspace, void *cudnn, void *cudnn_handle) {
  Recorder &recorder = recorders[context];
  Current current(context);
  void *blas_handle = *context->blas_handle, *cudnn_stream = NULL;
  const size_t bytes = recorder.workspace_bytes();
  PyObject *result = NULL;
  if (cudnn && CALL(cudnn, cudnnGetStream, cudnn_handle, &cudnn_stream)) recorder.refuse("cuDNN fails");
  if (!recorder.fault) {
    Capture capture(recorder);
    // Without a workspace of ours, cuBLAS would add allocations to the graph.
    if (CALL(blas, cublasSetStream_v2, blas_handle, context->stream) ||
        CALL(blas, cublasSetWorkspace_v2, blas_handle, recorder.workspaces + workspace * bytes, bytes) ||
        (cudnn && CALL(cudnn, cudnnSetStream, cudnn_handle, context->stream)))
      recorder.refuse("cuBLAS or cuDNN takes no other stream");
    else result = PyObject_CallObject(function, NULL);
    CALL(blas, cublasSetStream_v2, blas_handle, recorder.stream);  // this also brings its own workspace back
    if (cudnn) CALL(cudnn, cudnnSetStream, cudnn_handle, cudnn_stream);
  }
  if (!recorder.fault) return result;
  Py_XDECREF(result);
  return PyErr_Format(PyExc_RuntimeError, "%s", recorder.fault);
}

EXPORTED void follow(Context *context, PyObject *launches) {
  Recorder &recorder = recorders[context];
  std::vector<void *> nodes;
  for (ssize_t i = 0; i < PyList_GET_SIZE(launches); i++) nodes.push_back(PyLong_AsVoidPtr(PyList_GET_ITEM(launches, i)));
  const unsigned REPLACE = 1;
  Current current(context);
  if (CUDA(cuStreamUpdateCaptureDependencies, recorder.stream, nodes.data(), nodes.size(), REPLACE))
    recorder.refuse("the driver's capture fails");
}

EXPORTED PyObject *last_launches(Context *context) {
  Recorder &recorder = recorders[context];
  void **nodes = NULL, *unwanted = NULL;
  size_t count = 0;
  int status = 0;
  Current current(context);
  if (CUDA(cuStreamGetCaptureInfo_v2, recorder.stream, &status, unwanted, unwanted, &nodes, &count))
    recorder.refuse("the driver's capture fails"), count = 0;
  PyObject *launches = PyList_New(count);
  for (size_t i = 0; launches && i < count; i++) PyList_SET_ITEM(launches, i, PyLong_FromVoidPtr(nodes[i]));
  return launches;
}

// Adds a phase's buffers to the recording, each with the row that it takes at step 0.
EXPORTED void add_phase(Context *context, int phase, int later, PyObject *arrays, PyObject *first_rows) {
  Recorder &recorder = recorders[context];
  Recording &recording = recorder.recordings[recorder.last_number];
  const size_t first_slot = recording.buffers.size(), count = PyList_GET_SIZE(arrays);
  if (count > MOST_SLOTS || first_slot + count > MOST_BUFFERS) recorder.refuse("it has too many inputs or outputs");
  if (recorder.fault) return;
  if (phase == LAST_SCATTER) recording.steps = later + 1;
  Blocks blocks = {};
  for (size_t i = 0, end = 0; i < count; i++) {
    const GpuArray &x = array_in(arrays, i);
    recording.buffers.push_back({address(x.data, x.offset), x.typecode, PyLong_AsLong(PyList_GET_ITEM(first_rows, i)),
                                 {x.dimensions, x.dimensions + x.nd}, {x.strides, x.strides + x.nd}});
    size_t bytes = gpuarray_get_elsize(x.typecode);
    for (size_t length : recording.buffers.back().shape) bytes *= length;
    blocks.ends[i] = end += blocks_for(bytes);
  }
  Capture capture(recorder);
  if (phase == ONCE) recording.once = blocks;
  else if (recorder.launch(first_slot, phase, later, blocks)) recorder.refuse("a launch fails");
}

// Ends the recording, and returns what went wrong, or NULL.
EXPORTED const char *end(Context *context) {
  Recorder &recorder = recorders[context];
  Current current(context);
  void *graph = NULL;
  if (CUDA(cuStreamEndCapture, recorder.stream, &graph) ||
      (!recorder.fault && CUDA(cuGraphInstantiateWithFlags, &recorder.recordings[recorder.last_number].graph, graph, 0ull)))
    recorder.refuse("the driver makes no graph of it");
  if (graph) CUDA(cuGraphDestroy, graph);
  return recorder.fault;
}

EXPORTED void forget(Context *context, long number) { recorders[context].forget(number); }

// Runs the steps on these arrays, one for each buffer. Unless the result is FAILED, either all ran or none did.
enum Outcome { DONE, FORGOTTEN, MISFIT, FAILED };
EXPORTED Outcome replay(Context *context, long number, PyObject *arrays, long steps) {
  Recorder &recorder = recorders[context];
  if (!recorder.recordings.count(number)) return FORGOTTEN;
  Recording &recording = recorder.recordings[number];
  std::vector<char> bytes(sizeof(Table) + recording.buffers.size() * sizeof(Slot));
  ((Table *)bytes.data())->steps = steps;
  Slot *slots = ((Table *)bytes.data())->slots;
  for (size_t i = 0; i < recording.buffers.size(); i++)
    if (!recording.buffers[i].plan(array_in(arrays, i), slots[i])) return MISFIT;
  Current current(context);
  int status = CUDA(cuMemcpyHtoDAsync_v2, recorder.table, bytes.data(), bytes.size(), context->stream) ||
               recorder.launch(0, ONCE, 0, recording.once);
  void *launch = dlsym(driver, "cuGraphLaunch");
  for (long step = 0; step < steps && !status; step += recording.steps) status = call(launch, recording.graph, context->stream);
  return status ? FAILED : DONE;
}
