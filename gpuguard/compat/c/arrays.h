// Helpers for the code that gpuguard puts around Theano's own. Those that return an int return 0, or set an exception.
#ifndef GPUGUARD_ARRAYS_H
#define GPUGUARD_ARRAYS_H
#include <gpuarray/elemwise.h>
#include <gpuarray/util.h>
#include <algorithm>
#include <vector>

typedef PyGpuArrayObject *Array;
enum { ZEROS = 0, NANS = 0xff };  // the byte that fills such an array

static size_t length_of(Array x, int axis) { return x->ga.dimensions[axis]; }

static size_t size_of(Array x) {
  size_t size = 1;
  for (unsigned axis = 0; axis < x->ga.nd; axis++) size *= length_of(x, axis);
  return size;
}

static bool has_shape(Array x, unsigned ndim, const size_t *shape) {
  return x->ga.nd == ndim && std::equal(shape, shape + ndim, x->ga.dimensions);
}

static bool same_shape(Array x, Array y) { return has_shape(x, y->ga.nd, y->ga.dimensions); }

static int require(bool holds, const char *message) {
  if (!holds) PyErr_SetString(PyExc_ValueError, message);
  return !holds;
}

// Turn a status of libgpuarray's into an exception.
static int check_status(int status, Array x) {
  if (status) PyErr_SetString(status == GA_MEMORY_ERROR ? PyExc_MemoryError : PyExc_RuntimeError,
                              GpuArray_error(&x->ga, status));
  return status;
}

static int assign(Array *variable, Array value) {
  Py_XDECREF(*variable);
  return !(*variable = value);
}

// Make `*z` a new array of `like`'s dtype, with `like`'s shape unless another is given.
static int fill(Array *z, int byte, Array like, const size_t *shape = NULL) {
  const GpuArray &a = like->ga;
  return assign(z, pygpu_empty(a.nd, shape ? shape : a.dimensions, a.typecode, GA_C_ORDER, like->context, Py_None)) ||
         (size_of(*z) && check_status(GpuArray_memset(&(*z)->ga, byte), *z));
}

// Make `*z` equal to `beta * x`. As in BLAS, `x` is not read if `beta` is 0.
static int scale(Array *z, Array x, double beta) {
  if (beta == 0 || !size_of(x)) return fill(z, ZEROS, x);
  if (assign(z, pygpu_copy(x, GA_C_ORDER))) return 1;
  x = *z;  // the caller's may have been `*z`, and be gone
  float narrow = beta;
  const bool is_wide = x->ga.typecode == GA_DOUBLE;
  gpuelemwise_arg kinds[] = {{"z", x->ga.typecode, GE_READ | GE_WRITE}, {"beta", is_wide ? GA_DOUBLE : GA_FLOAT, GE_SCALAR}};
  GpuElemwise *kernel = GpuElemwise_new(x->context->ctx, "", "z *= beta", 2, kinds, 0, GE_CONVERT_F16);
  void *arguments[] = {&(*z)->ga, is_wide ? (void *)&beta : &narrow};
  const int status = kernel ? GpuElemwise_call(kernel, arguments, 0) : GA_MISC_ERROR;
  if (kernel) GpuElemwise_free(kernel);
  return check_status(status, x);
}

static int make_contiguous(Array *x) { return !GpuArray_IS_C_CONTIGUOUS(&(*x)->ga) && assign(x, pygpu_copy(*x, GA_C_ORDER)); }

// Copy a vector, or a matrix of one row, whose stride is 0. BLAS refuses that.
static int give_a_stride(Array *x) {
  const unsigned last = (*x)->ga.nd - 1;
  return !(*x)->ga.strides[last] && size_of(*x) == length_of(*x, last) && assign(x, pygpu_copy(*x, GA_C_ORDER));
}

// Read an item of a vector or a matrix of integers on the host.
static ssize_t integer_at(PyArrayObject *array, npy_intp row, npy_intp column = 0) {
  npy_intp position[] = {row, column};
  PyObject *item = PyArray_GETITEM(array, (char *)PyArray_GetPtr(array, position));
  const ssize_t value = PyNumber_AsSsize_t(item, NULL);
  Py_DECREF(item);
  return value;
}

static ssize_t from_start(ssize_t index, size_t length) { return index < 0 ? index + length : index; }

static int check_indices(PyArrayObject *matrix, size_t length) {
  for (npy_intp row = 0; row < PyArray_DIM(matrix, 0); row++)
    for (npy_intp column = 0; column < PyArray_DIM(matrix, 1); column++) {
      const ssize_t index = integer_at(matrix, row, column);
      if ((size_t)from_start(index, length) >= length)
        return !PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for an axis with size %zu", index, length);
    }
  return 0;
}

// Whether NumPy would assign `y` to `count` rows of `x`.
static bool fits_rows(Array y, size_t count, Array x) {
  const unsigned lacking = x->ga.nd - y->ga.nd;
  for (unsigned axis = lacking; axis < x->ga.nd; axis++) {
    const size_t length = length_of(y, axis - lacking);
    if (length != 1 && length != (axis ? length_of(x, axis) : count)) return false;
  }
  return true;
}

// Runs an op on a batch in pieces, each of at most `most` rows and of fewer than 2**31 items:
//     for (Pieces pieces(most, &z, &x, &y); pieces.next();) { the op, which reads x and y and sets z }
// An exception is set after the loop if a piece failed.
class Pieces {
  Array *output, *inputs[3], wholes[3], joined;
  size_t rows, step, start;
  int count;
  bool has_begun;

  Array piece_of(Array x) {
    std::vector<ssize_t> starts(x->ga.nd, 0), steps(x->ga.nd, 1), stops(x->ga.dimensions, x->ga.dimensions + x->ga.nd);
    starts[0] = start, stops[0] = std::min(rows, start + step);
    return pygpu_index(x, &starts[0], &stops[0], &steps[0]);
  }

  int keep_result() {
    if (!joined) {
      std::vector<size_t> shape((*output)->ga.dimensions, (*output)->ga.dimensions + (*output)->ga.nd);
      shape[0] = rows;
      if (fill(&joined, ZEROS, *output, &shape[0])) return 1;
    }
    Array place = piece_of(joined);
    const int failure = !place || pygpu_move(place, *output);
    Py_XDECREF(place);
    start += step;
    return failure;
  }

 public:
  Pieces(size_t most, Array *z, Array *a, Array *b = NULL, Array *c = NULL)
      : output(z), joined(NULL), rows(length_of(*a, 0)), step(most), start(0), count(c ? 3 : b ? 2 : 1), has_begun(false) {
    inputs[0] = a, inputs[1] = b, inputs[2] = c;
    for (int i = 0; i < count; i++) {
      wholes[i] = *inputs[i];
      if (size_of(wholes[i])) step = std::min(step, (INT_MAX - 1) / (size_of(wholes[i]) / length_of(wholes[i], 0)));
    }
    for (int i = 0; i < count; i++)
      if (!step || length_of(wholes[i], 0) != rows) step = rows;  // the op itself says what is wrong
    for (int i = 0; i < count && step < rows; i++) Py_INCREF(wholes[i]);
  }

  bool next() {
    const bool is_first = !has_begun;
    has_begun = true;
    if (step >= rows) return is_first;
    if (!is_first && keep_result()) return false;
    Py_CLEAR(*output);
    if (start >= rows) return std::swap(*output, joined), false;
    for (int i = 0; i < count; i++)
      if (assign(inputs[i], piece_of(wholes[i]))) return false;
    return true;
  }

  ~Pieces() {
    for (int i = 0; i < count && step < rows; i++) assign(inputs[i], wholes[i]);
    Py_XDECREF(joined);
  }
};
#endif
