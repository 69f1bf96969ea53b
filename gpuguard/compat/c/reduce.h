// Plans the launches of reduce.cu.
#ifndef GPUGUARD_REDUCE_H
#define GPUGUARD_REDUCE_H

// The kept or the reduced axes of an array, outermost first.
struct Axes {
  struct Axis { ssize_t length, stride; } list[32];
  size_t count, size;

  Axes() : count(0), size(1) {}

  // An axis that goes on where the last one ends is merged into it, which saves the kernel a division.
  void add(ssize_t length, ssize_t stride) {
    size *= length;
    if (length == 1) return;
    if (count && list[count - 1].stride == length * stride) length *= list[--count].length;
    list[count].length = length, list[count++].stride = stride;
  }

  size_t innermost_stride() const { return count ? std::abs(list[count - 1].stride) : (size_t)-1; }

  void **pass(void **arguments, size_t slots) {
    for (size_t i = 0; i < slots; i++) {
      if (i >= count) list[i].length = 1, list[i].stride = 0;
      *arguments++ = &list[i].length, *arguments++ = &list[i].stride;
    }
    return arguments;
  }
};

struct Reduction {
  GpuKernel *kernel;
  size_t kept_slots, reduced_slots, bytes_of_total;
  Array z;

  int launch(gpudata *x, size_t offset, Axes &kept, Axes &reduced, int reads_totals) {
    const size_t THREADS = 256, ENOUGH_BLOCKS = 1024;
    // Neighbouring threads should read neighbouring items, and each should have a few to read.
    const bool is_along = reduced.innermost_stride() <= kept.innermost_stride();
    unsigned width = 1, lanes = 1;
    while (!is_along && width < std::min(kept.size, (size_t)32)) width *= 2;
    while (lanes * width < THREADS && lanes * 4 < reduced.size) lanes *= 2;
    width = THREADS / lanes;
    unsigned gap = is_along ? 1 : width;
    const size_t tiles = (kept.size + width - 1) / width;
    size_t parts = reads_totals ? 1 : std::min(ENOUGH_BLOCKS / tiles, reduced.size / lanes / 8);
    if (parts < 2 || reduced.size / lanes < 32) parts = 1;  // a second launch would cost more than it saves

    int status = GA_NO_ERROR;
    gpudata *totals = NULL;
    if (parts > 1 && !(totals = gpudata_alloc(z->context->ctx, kept.size * parts * bytes_of_total, NULL, 0, &status)))
      return status;
    void *arguments[9 + 4 * 32] = {x,          &offset,       totals ? totals : z->ga.data, &z->ga.offset,
                                   &kept.size, &reduced.size, &lanes, &gap, &reads_totals};
    reduced.pass(kept.pass(arguments + 9, kept_slots), reduced_slots);
    const size_t blocks[] = {std::min(tiles, (size_t)65535), parts}, threads[] = {THREADS, 1};
    status = GpuKernel_call(kernel, 2, blocks, threads, 0, arguments);
    if (totals) {
      Axes results, each_ones;
      results.add(kept.size, parts * bytes_of_total), each_ones.add(parts, bytes_of_total);
      if (!status) status = launch(totals, 0, results, each_ones, 1);
      gpudata_release(totals);
    }
    return status;
  }

  // `mask` has a 1 for each axis that is reduced.
  int run(Array *output, int typecode, Array x, const char *mask, bool has_identity) {
    Axes kept, reduced;
    size_t shape[32], ndim = 0;
    for (unsigned axis = 0; axis < x->ga.nd; axis++) {
      (mask[axis] == '1' ? reduced : kept).add(length_of(x, axis), x->ga.strides[axis]);
      if (mask[axis] != '1') shape[ndim++] = length_of(x, axis);
    }
    if (require(has_identity || reduced.size, "an axis of length 0 has no maximum or minimum")) return 1;
    if (!(*output && has_shape(*output, ndim, shape) && GpuArray_IS_C_CONTIGUOUS(&(*output)->ga)) &&
        assign(output, pygpu_empty(ndim, shape, typecode, GA_C_ORDER, x->context, Py_None)))
      return 1;
    z = *output;
    return kept.size && check_status(launch(x->ga.data, x->ga.offset, kept, reduced, 0), x);
  }
};
#endif
