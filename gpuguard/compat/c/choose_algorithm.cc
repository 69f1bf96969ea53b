// Members for the struct of each of Theano's three cuDNN convolutions. cudnn_convolutions.py fills in the dollars.
// Each direction takes two arrays and gives a third, and cuDNN's calls for all three have the same form.

typedef cudnnConvolution${short}Algo_t Algorithm;
int shapes_timed;

static cudnnMathType_t math_for(PyGpuArrayObject *array) {
  // From cuDNN 8 on, the default lets float32 be rounded to TF32.
  if (array->ga.typecode == GA_FLOAT && !$tf32) return CUDNN_FMA_MATH;
  return array->ga.typecode == GA_HALF ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
}

// For filters larger than 3 x 3, this transform is less exact than TF32.
static bool loses_digits(Algorithm algo, PyGpuArrayObject *filters) {
  return algo == CUDNN_CONVOLUTION_${capitals}_ALGO_WINOGRAD_NONFUSED && PyGpuArray_DIM(filters, 2) > 3;
}

// cuDNN's manual says that these add in no fixed order, whatever its guesses claim.
static bool uses_atomics(cudnnConvolutionFwdAlgo_t) { return false; }
static bool uses_atomics(cudnnConvolutionBwdDataAlgo_t algo) { return algo == CUDNN_CONVOLUTION_BWD_DATA_ALGO_0; }
static bool uses_atomics(cudnnConvolutionBwdFilterAlgo_t algo) {
  return algo == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 || algo == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

// The driver is not linked: libgpuarray has opened it.
static void *of_driver(const char *name) {
  static void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return dlsym(driver, name);
}

// Of the algorithms that fit in the memory: the fastest, or cuDNN's guess at it. `algo` stays if none fits.
int choose_algorithm(PARAMS_TYPE *params, cudnnConvolutionDescriptor_t desc, PyGpuArrayObject *first,
                     PyGpuArrayObject *second, PyGpuArrayObject *result, Algorithm *algo) {
  gpucontext *context = result->context->ctx;
  size_t limit = 0, sizes[64], largest = 0;
  // Runs that must be identical cannot depend on timing, nor on the memory that happens to be free.
  gpucontext_property(context, $deterministic ? GA_CTX_PROP_TOTAL_GMEM : GA_CTX_PROP_LARGEST_MEMBLOCK, &limit);
  limit = std::min($deterministic ? limit / 16 : limit, (size_t)$most_bytes);

  cudnnConvolution${short}AlgoPerf_t guesses[64];
  Algorithm fitting[64];
  int guessed = 0, count = 0;
  if (c_set_math_type_for_conv(desc, math_for(first)) ||
      checkCudnnStatus(cudnnGetConvolution${long}Algorithm_v7(params->handle, $first, $second, desc, $result, 64,
                                                             &guessed, guesses), "choosing an algorithm"))
    return 1;
  for (int i = 0; i < guessed; i++) {
    Algorithm each = guesses[i].algo;
    // Theano would exchange some for its plainest, which is neither the one that was timed nor deterministic.
    if ($fallback(&each, $images, $filters, desc)) return 1;
    if (guesses[i].status || each != guesses[i].algo || loses_digits(each, $filters) ||
        std::count(fitting, fitting + count, each) ||
        ($deterministic && (guesses[i].determinism != CUDNN_DETERMINISTIC || uses_atomics(each))) ||
        cudnnGetConvolution${long}WorkspaceSize(params->handle, $first, $second, desc, $result, each, &sizes[count]) ||
        sizes[count] > limit)
      continue;
    largest = std::max(largest, sizes[count]);
    fitting[count++] = each;
  }
  if (count) *algo = fitting[0];
  else if ($deterministic && uses_atomics(*algo)) *algo = (Algorithm)1;  // `ALGO_1`, in either gradient
  if ($deterministic || count < 2 || !params->choose_time || (params->choose_once && shapes_timed++ >= $shapes_to_time))
    return 0;

  // From the driver, since pygpu never gives memory back; but from pygpu if that has taken it all already.
  size_t result_size = 0;
  gpudata_property(result->ga.data, GA_BUFFER_PROP_SIZE, &result_size);
  result_size = (result_size + 1023) / 1024 * 1024;
  char *scratch = NULL;
  gpudata *pooled = NULL;
  if (((int (*)(char **, size_t))of_driver("cuMemAlloc_v2"))(&scratch, result_size + largest)) {
    if (!(pooled = gpudata_alloc(context, result_size + largest, NULL, 0, NULL))) return 0;
    scratch = *(char **)pooled;
  }
  const double doubles[] = {1, 0};
  const float floats[] = {1, 0};
  const bool is_double = first->ga.typecode == GA_DOUBLE;
  const void *one = is_double ? (const void *)doubles : floats, *zero = is_double ? (const void *)(doubles + 1) : floats + 1;
  int (*wait_for_gpu)() = (int (*)())of_driver("cuCtxSynchronize");
  double best = HUGE_VAL;
  wait_for_gpu();
  for (int i = 0; i < count; i++) {
    for (int run = 0; run < 4; run++) {  // the first also loads the kernel
      timespec start, end;
      clock_gettime(CLOCK_MONOTONIC, &start);
      if (cudnnConvolution${long}(params->handle, one, $first, PyGpuArray_DEV_DATA(first), $second,
                                  PyGpuArray_DEV_DATA(second), desc, fitting[i], scratch + result_size, sizes[i], zero,
                                  $result, scratch) || wait_for_gpu())
        break;
      clock_gettime(CLOCK_MONOTONIC, &end);
      double seconds = (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
      if (seconds < best) best = seconds, *algo = fitting[i];
      if (run && seconds > 2 * best) break;
    }
  }
  if (pooled) gpudata_release(pooled);
  else ((int (*)(char *))of_driver("cuMemFree_v2"))(scratch);
  return 0;
}
