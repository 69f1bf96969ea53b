// A CUDA GPU on the CPU, for small arrays: real pygpu's kernels are built by g++ and run, and streams can be captured.
// These functions take the place of those in fake_cuda.c. It has no float16, warp shuffles or cuDNN.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

typedef std::function<void()> Work;
struct Launch { Work work; std::vector<size_t> awaited; };  // a launch is known by its place, counted from 1
typedef std::vector<Launch> Graph;
struct Stream { Graph *capture; std::vector<size_t> last; };
enum { OUT_OF_MEMORY = 2, UNSUPPORTED_IN_CAPTURE = 900 };
extern "C" int submit(Stream *stream, Work work);

#ifdef IS_cuda
struct Module { std::string source; bool is_loaded; };
struct Kernel {
  Module *module;
  std::string name;
  void *library;

  void *find(const char *symbol) {
    if (!library) {
      const std::string code = module->source + "\nEXPORT(" + name + ")\n", folder = getenv("EMULATOR_CACHE");
      const std::string path = folder + "/" + std::to_string(std::hash<std::string>()(code));
      const std::string own = path + "." + std::to_string(getpid());
      if (access((path + ".so").c_str(), R_OK)) {
        std::ofstream(own + ".cc") << code;
        const std::string build = "gcc -w -shared -fPIC -I" INCLUDE " -include cluda.h " + own + ".cc -o ";
        if (system((build + own + " && mv " + own + " " + path + ".so").c_str())) abort();
      }
      if (!(library = dlopen((path + ".so").c_str(), RTLD_NOW))) puts(dlerror()), abort();
    }
    return dlsym(library, symbol);
  }
};
static std::map<void *, size_t> allocations;
static size_t used;
static size_t total() { return (size_t)atoi(getenv("EMULATOR_MIB") ? getenv("EMULATOR_MIB") : "2000") << 20; }

extern "C" {
int graph_launches, live_graphs;  // for the tests to read

int submit(Stream *stream, Work work) {
  if (!stream || !stream->capture) return work(), 0;
  stream->capture->push_back({work, stream->last});
  return stream->last = {stream->capture->size()}, 0;
}
int cuStreamUpdateCaptureDependencies(Stream *stream, size_t *launches, size_t count) {
  return stream->last.assign(launches, launches + count), 0;
}
int cuStreamGetCaptureInfo_v2(Stream *stream, int *, void *, void *, size_t **launches, size_t *count) {
  return *launches = stream->last.data(), *count = stream->last.size(), 0;
}
int cuStreamCreate(Stream **stream) { return !(*stream = new Stream()); }
int cuStreamSynchronize(Stream *stream) { return stream && stream->capture ? UNSUPPORTED_IN_CAPTURE : 0; }
int cuStreamBeginCapture_v2(Stream *stream) {
  return stream->capture ? UNSUPPORTED_IN_CAPTURE : (*stream = {new Graph}, 0);
}
int cuStreamEndCapture(Stream *stream, Graph **graph) { return *graph = stream->capture, stream->capture = NULL, !*graph; }
int cuGraphInstantiateWithFlags(Graph **runnable, Graph *graph) { return live_graphs++, !(*runnable = new Graph(*graph)); }
int cuGraphDestroy(Graph *graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph *graph) { return live_graphs--, delete graph, 0; }
// The latest launch that is ready runs first, so that a missing dependency gives a wrong result.
int cuGraphLaunch(Graph *graph, Stream *) {
  std::vector<bool> is_done(graph->size() + 1);
  for (size_t place = graph->size(); place;) {
    bool is_ready = !is_done[place];
    for (size_t each : (*graph)[place - 1].awaited) is_ready = is_ready && is_done[each];
    if (is_ready) (*graph)[place - 1].work(), is_done[place] = true, place = graph->size();
    else place--;
  }
  return graph_launches++, 0;
}

int cuMemGetInfo_v2(size_t *free, size_t *all) { return *all = total(), *free = total() - used, 0; }
int cuMemAlloc_v2(void **memory, size_t size) {
  if (used + size > total() || posix_memalign(memory, 256, size)) return OUT_OF_MEMORY;
  memset(*memory, 0xff, size);  // NaNs
  return used += allocations[*memory] = size, 0;
}
int cuMemFree_v2(void *memory) {
  memset(memory, 0xff, allocations[memory]);
  return used -= allocations[memory], free(memory), 0;
}
#define COPY(name) \
  int name(void *to, void *from, size_t size, Stream *stream) { return submit(stream, [=] { memmove(to, from, size); }); }
COPY(cuMemcpyHtoDAsync_v2) COPY(cuMemcpyDtoHAsync_v2) COPY(cuMemcpyDtoDAsync_v2)
int cuMemsetD8Async(void *to, unsigned char byte, size_t size, Stream *stream) {
  return submit(stream, [=] { memset(to, byte, size); });
}

// The "PTX" and the "binary" are both the source.
static std::string linked;
int cuLinkAddData(void *, int, char *source) { return linked = source, 0; }
int cuLinkComplete(void *, const char **binary, size_t *size) { return *binary = linked.c_str(), *size = linked.size() + 1, 0; }
int cuModuleLoadData(Module **module, const char *source) { return !(*module = new Module{source, true}); }
int cuModuleUnload(Module *module) { return module->is_loaded = false; }
int cuModuleGetFunction(Kernel **kernel, Module *module, const char *name) { return !(*kernel = new Kernel{module, name}); }
int cuLaunchKernel(Kernel *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned,
                   Stream *stream, void **arguments) {
  if (!(gx && gy && gz && bx && by && bz)) return 1;
  std::vector<std::string> values;
  for (const size_t *size = ((const size_t *(*)())kernel->find("sizes"))(); *size; size++)
    values.emplace_back((char *)*arguments++, *size);
  const bool waits = kernel->module->source.find("local_barrier") != std::string::npos;
  auto launch = (void (*)(const unsigned *, const char **, bool))kernel->find("launch");
  return submit(stream, [=] {
    if (!kernel->module->is_loaded) abort();
    std::vector<const char *> pointers;
    for (const std::string &each : values) pointers.push_back(each.data());
    const unsigned shape[] = {gx, gy, gz, bx, by, bz};
    launch(shape, pointers.data(), waits);
  });
}
}
#endif

#ifdef IS_nvrtc
extern "C" {
int nvrtcCreateProgram(char **program, const char *source) { return !(*program = strdup(source)); }
int nvrtcGetPTXSize(char *program, size_t *size) { return *size = strlen(program) + 1, 0; }
int nvrtcGetPTX(char *program, char *ptx) { return !strcpy(ptx, program); }
}
#endif

#ifdef IS_cublas
// Matrices are in column order.
template <class T>
int gemm(Stream **handle, int ta, int tb, int m, int n, int k, T alpha, T *a, long lda, T *b, long ldb, T beta, T *c, long ldc) {
  return submit(*handle, [=] {
    for (long j = 0; j < n; j++)
      for (long i = 0; i < m; i++) {
        T sum = 0;
        for (long p = 0; p < k; p++) sum += a[ta ? p + i * lda : i + p * lda] * b[tb ? j + p * ldb : p + j * ldb];
        c[i + j * ldc] = alpha * sum + (beta ? beta * c[i + j * ldc] : 0);
      }
  });
}
#define BLAS(S, T) \
  int cublas##S##gemm_v2(Stream **h, int ta, int tb, int m, int n, int k, T *alpha, T *a, int lda, T *b, int ldb, T *beta, T *c, int ldc) { \
    return gemm(h, ta, tb, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc); } \
  int cublas##S##gemmStridedBatched(Stream **h, int ta, int tb, int m, int n, int k, T *alpha, T *a, int lda, long sa, T *b, \
                                    int ldb, long sb, T *beta, T *c, int ldc, long sc, int count) { \
    for (int i = 0; i < count; i++) gemm(h, ta, tb, m, n, k, *alpha, a + i * sa, lda, b + i * sb, ldb, *beta, c + i * sc, ldc); \
    return 0; } \
  int cublas##S##gemv_v2(Stream **h, int t, int m, int n, T *alpha, T *a, int lda, T *x, int incx, T *beta, T *y, int incy) { \
    return gemm(h, 0, !t, 1, t ? n : m, t ? m : n, *alpha, x, incx, a, lda, *beta, y, incy); } \
  int cublas##S##ger_v2(Stream **h, int m, int n, T *alpha, T *x, int incx, T *y, int incy, T *a, int lda) { \
    return gemm<T>(h, 1, 0, m, n, 1, *alpha, x, incx, y, incy, 1, a, lda); } \
  int cublas##S##dot_v2(Stream **h, int n, T *x, int incx, T *y, int incy, T *z) { \
    return gemm<T>(h, 0, 1, 1, 1, n, 1, x, incx, y, incy, 0, z, 1); }

extern "C" {
BLAS(S, float) BLAS(D, double)
int cublasCreate_v2(Stream ***handle) { return !(*handle = new Stream *()); }
int cublasSetStream_v2(Stream **handle, Stream *stream) { return *handle = stream, 0; }
int cublasSetWorkspace_v2() { return 0; }
}
#endif
