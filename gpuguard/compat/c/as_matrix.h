// Describes a contiguous array to cuDNN, with all the items of an image as its channels if `is_matrix`.
static int c_set_tensorNd(PyGpuArrayObject *, cudnnTensorDescriptor_t);

static int set_tensor_or_matrix(bool is_matrix, Array x, cudnnTensorDescriptor_t descriptor) {
  if (!is_matrix) return c_set_tensorNd(x, descriptor);
  size_t shape[] = {length_of(x, 0), size_of(x) / length_of(x, 0), 1, 1};
  ssize_t strides[4] = {};  // which Theano takes to mean contiguous
  PyGpuArrayObject matrix = *x;
  matrix.ga.nd = 4, matrix.ga.dimensions = shape, matrix.ga.strides = strides;
  return c_set_tensorNd(&matrix, descriptor);
}
