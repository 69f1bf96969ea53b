// Launches update_rows.cu.
#ifndef GPUGUARD_UPDATE_ROWS_H
#define GPUGUARD_UPDATE_ROWS_H

static int update_rows(GpuKernel *kernel, Array x, Array y, Array rows, bool assigns) {
  enum { ADD, FORGET, CLAIM, ASSIGN };
  size_t count = length_of(rows, 0);
  if (!count) return 0;
  if (require(!assigns || count <= UINT_MAX, "too many rows are assigned at once: the GPU takes 2**32")) return 1;

  ssize_t y_strides[2];
  for (int axis = 0; axis < 2; axis++) y_strides[axis] = length_of(y, axis) == 1 ? 0 : y->ga.strides[axis];
  gpudata *flag = NULL, *last = NULL;
  int status = gpudata_property(x->ga.data, GA_CTX_PROP_ERRBUF, &flag), is_out_of_bounds = 0;
  if (!status && assigns) last = gpudata_alloc(x->context->ctx, (length_of(x, 0) + 1) * sizeof(unsigned), NULL, 0, &status);
  for (int phase = assigns ? FORGET : ADD; !status && phase <= (assigns ? ASSIGN : ADD); phase++) {
    size_t columns = phase == FORGET || phase == CLAIM ? 1 : length_of(x, 1), blocks = 0, threads = 0;
    void *arguments[] = {&phase, &count, &columns, x->ga.dimensions,
                         x->ga.data, &x->ga.offset, x->ga.strides, x->ga.strides + 1,
                         y->ga.data, &y->ga.offset, y_strides, y_strides + 1,
                         rows->ga.data, &rows->ga.offset, rows->ga.strides, last ? last : flag, flag};
    if (!(status = GpuKernel_sched(kernel, count * columns, &blocks, &threads)))
      status = GpuKernel_call(kernel, 1, &blocks, &threads, 0, arguments);
  }
  if (last) gpudata_release(last);
  if (check_status(status ? status : gpudata_read(&is_out_of_bounds, flag, 0, sizeof(int)), x)) return 1;
  if (is_out_of_bounds) {
    const int cleared = 0;
    gpudata_write(flag, 0, &cleared, sizeof(int));
    PyErr_Format(PyExc_IndexError, "an index is out of bounds for axis 0 with size %zu", length_of(x, 0));
  }
  return is_out_of_bounds;
}
#endif
