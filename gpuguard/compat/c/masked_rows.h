// Fills the softmax of a row with NaNs if each of its scores is -inf. Most rows cost one read.
#include <gpuarray/kernel.h>
#include <map>

static const char *MASKED_ROWS = R"(#include "cluda.h"
    WITHIN_KERNEL bool is_masked(const char *x, ga_size item) {
      return item == 2 ? *(ga_ushort *)x == 0xfc00 : item == 4 ? *(ga_uint *)x == 0xff800000
                                                               : *(ga_ulong *)x == 0xfff0000000000000;
    }
    KERNEL void mark(char *z, ga_size z_offset, const char *x, ga_size x_offset, ga_size rows, ga_size length,
                     ga_size stride, ga_size item) {
      const ga_size row = (ga_size)GID_0 * LDIM_0 + LID_0, first = row / stride * length * stride + row % stride;
      if (row >= rows) return;
      for (ga_size i = 0; i < length; i++)
        if (!is_masked(x + x_offset + (first + i * stride) * item, item)) return;
      for (ga_size i = 0; i < length; i++) memset(z + z_offset + (first + i * stride) * item, 0xff, item);
    })";

// Both arrays are contiguous. A row runs along the channels, or else over a whole image.
static int mark_masked_rows(Array z, Array x, bool along_channels) {
  static std::map<gpucontext *, GpuKernel> kernels;
  if (!size_of(x)) return 0;
  GpuKernel &kernel = kernels[x->context->ctx];
  const int types[] = {GA_BUFFER, GA_SIZE, GA_BUFFER, GA_SIZE, GA_SIZE, GA_SIZE, GA_SIZE, GA_SIZE};
  if (!kernel.k && check_status(GpuKernel_init(&kernel, x->context->ctx, 1, &MASKED_ROWS, NULL, "mark", 8, types, 0, NULL), x))
    return 1;
  size_t image = size_of(x) / length_of(x, 0), length = along_channels ? length_of(x, 1) : image, stride = image / length;
  size_t rows = size_of(x) / length, item = GpuArray_ITEMSIZE(&x->ga), threads = 128, blocks = (rows + threads - 1) / threads;
  void *arguments[] = {z->ga.data, &z->ga.offset, x->ga.data, &x->ga.offset, &rows, &length, &stride, &item};
  return check_status(GpuKernel_call(&kernel, 1, &blocks, &threads, 0, arguments), x);
}
