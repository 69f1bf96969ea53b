// Launches top_k.cu. Either of `values` and `places` may be NULL.
static int top_k(GpuKernel *kernel, Array *values, Array *places, int index_type, Array x, unsigned axis, ssize_t k) {
  std::vector<size_t> shape(x->ga.dimensions, x->ga.dimensions + x->ga.nd);
  size_t length = shape[axis], step = 1, most_threads;
  shape[axis] = k > 0 ? k : -k;
  if (require(k, "topk: kth must not be zero") ||
      require(shape[axis] <= length, "topk: kth cannot be larger than the size of specified axis") ||
      require(length <= UINT_MAX, "topk: the GPU takes an axis of up to 2**32 - 1 items") ||
      check_status(gpukernel_property(kernel->k, GA_KERNEL_PROP_MAXLSIZE, &most_threads), x)) return 1;
  if (values && assign(values, pygpu_empty(x->ga.nd, &shape[0], x->ga.typecode, GA_C_ORDER, x->context, Py_None))) return 1;
  if (places && assign(places, pygpu_empty(x->ga.nd, &shape[0], index_type, GA_C_ORDER, x->context, Py_None))) return 1;

  for (unsigned later = axis + 1; later < x->ga.nd; later++) step *= shape[later];
  size_t rows = size_of(x) / length, blocks = std::min<size_t>(rows, 65535);
  size_t threads = std::min(most_threads, 32 * std::min<size_t>(length / 128 + 1, length < 65536 ? 8 : 32));
  void *arguments[] = {x->ga.data, &x->ga.offset, (*(values ? values : places))->ga.data,
                       (*(places ? places : values))->ga.data, &rows, &length, &step, &k};
  return rows && check_status(GpuKernel_call(kernel, 1, &blocks, &threads, 0, arguments), x);
}
