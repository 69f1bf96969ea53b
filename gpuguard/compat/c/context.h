// These follow `gpuarray_buffer_ops`, `gpucontext` and `cuda_context` in the private headers of libgpuarray 0.7.
#include <stddef.h>

typedef int KernelAlloc(void **kernel, void *context, unsigned count, const char **sources, const size_t *lengths,
                        const char *name, unsigned arguments, const int *types, int flags, char **error);

struct Operations {
  void *starting[4];
  void *(*alloc)(void *context, size_t bytes, void *data, int flags);
  void *counting[3];
  int (*move)(void *to, size_t to_offset, void *from, size_t from_offset, size_t bytes);
  int (*read)(void *to, void *from, size_t offset, size_t bytes);
  int (*write)(void *to, size_t offset, const void *from, size_t bytes);
  int (*fill)(void *buffer, size_t offset, int byte);
  KernelAlloc *kernel_alloc;
  void (*kernel_retain)(void *kernel), (*kernel_release)(void *kernel);
  void *kernel_setarg;
  int (*kernel_call)(void *kernel, unsigned ndim, const size_t *blocks, const size_t *threads, size_t shared, void **);
  int (*sync)(void *buffer);
  void *rest[3];
  const Operations *original;  // ours alone
};

struct Context {
  Operations *operations;
  void *other_operations[2], **blas_handle, *error;
  int references, flags;
  void *error_buffer, *copy_kernels;
  char bin_id[64], tag[8];
  void *cuda_context, *stream, *copy_stream;  // with CUDA only
};
