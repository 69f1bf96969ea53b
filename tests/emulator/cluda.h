// What a kernel expects of CUDA, for g++. The threads of a block take turns, each on a stack of its own if they wait.
#pragma once
typedef unsigned long size_t;
typedef long ptrdiff_t;
struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) static char dynamic_memory[1 << 16];
struct alignas(16) uint4 { unsigned x, y, z, w; };

#define KERNEL static
#define WITHIN_KERNEL static
#define __device__
#define GLOBAL_MEM
#define LOCAL_MEM_ARG
#define LOCAL_MEM static
#define GA_DECL_SHARED_PARAM(type, name)
#define GA_DECL_SHARED_BODY(type, name) type *name = (type *)dynamic_memory;
#define GA_WARP_SIZE 32
#define LID_0 threadIdx.x
#define LID_1 threadIdx.y
#define LID_2 threadIdx.z
#define LDIM_0 blockDim.x
#define LDIM_1 blockDim.y
#define LDIM_2 blockDim.z
#define GID_0 blockIdx.x
#define GID_1 blockIdx.y
#define GID_2 blockIdx.z
#define GDIM_0 gridDim.x
#define GDIM_1 gridDim.y
#define GDIM_2 gridDim.z
#define ga_bool unsigned char
#define ga_byte signed char
#define ga_ubyte unsigned char
#define ga_short short
#define ga_ushort unsigned short
#define ga_int int
#define ga_uint unsigned
#define ga_long long long
#define ga_ulong unsigned long long
#define ga_float float
#define ga_double double
#define ga_size size_t
#define ga_ssize ptrdiff_t
#define NAN __builtin_nanf("")
#define INFINITY __builtin_inff()
#define M_PI 3.14159265358979323846
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define memset __builtin_memset

#define MATH(name) static inline float name(float x) { return __builtin_##name##f(x); } \
                   static inline float name##f(float x) { return __builtin_##name##f(x); } \
                   template <class T> double name(T x) { return __builtin_##name(x); }
MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(tanh) MATH(sqrt) MATH(fabs) MATH(sin) MATH(cos) MATH(floor) MATH(ceil)
#define pow __builtin_pow
template <class T> T abs(T x) { return x < 0 ? -x : x; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
#define fmax max
#define fmaxf max
#define atom_add_fg(at, value) (*(at) += (value))
#define atomicMax(at, value) (*(at) = max(*(at), value))

// Saves the registers that a call must keep, and goes on where another thread stopped.
__attribute__((naked)) static void change_stack(void **save, void *next) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp;"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
static void *scheduler, *stopped[1024];
static unsigned running;
static const char **arguments;
static void (*body)();
static void local_barrier() { change_stack(&stopped[running], scheduler); }
static void begin() {
  void *unused;
  body(), stopped[running] = 0, change_stack(&unused, scheduler);
}

static void run_block(bool waits) {
  alignas(16) static void *stacks[1024][1024];
  const unsigned count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < count && waits; i++) stacks[i][1022] = (void *)begin, stopped[i] = &stacks[i][1016];
  for (bool is_busy = true; is_busy;)
    for (running = is_busy = 0; running < count; running++) {
      threadIdx = {running % blockDim.x, running / blockDim.x % blockDim.y, running / blockDim.x / blockDim.y};
      if (!waits) body();
      else if (stopped[running]) change_stack(&scheduler, stopped[running]), is_busy = true;
    }
}

template <size_t... I> struct Indices {};
template <class... A, size_t... I> void call(void (*kernel)(A...), Indices<I...>) { kernel(*(A *)arguments[I]...); }
template <class... A> void call(void (*kernel)(A...)) { call(kernel, Indices<__integer_pack(sizeof...(A))...>()); }
template <class... A> static const size_t *sizes_of(void (*)(A...)) {
  static const size_t list[] = {sizeof(A)..., 0};
  return list;
}

#define EXPORT(kernel) \
  extern "C" const size_t *sizes() { return sizes_of(kernel); } \
  extern "C" void launch(const unsigned *shape, const char **given, bool waits) { \
    gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], shape[4], shape[5]}; \
    arguments = given, body = [] { call(kernel); }; \
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++) \
      for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++) \
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block(waits); \
  }
