// libgpuarray 0.7 picks 32-bit kernels by the number of items, though their offsets count bytes, and its `take1` cuts
// each index down to 32 bits. This edits the source of those two kernels on its way to the compiler.
#include <string.h>
#include <map>
#include <string>

static void replace(std::string &code, const char *old, const char *with, size_t from = 0, size_t to = -1) {
  for (size_t at = code.rfind(old, to); at != code.npos && at >= from; at = at ? code.rfind(old, at - 1) : code.npos)
    code.replace(at, strlen(old), with);
}

static int kernel_alloc(void **kernel, void *context, unsigned count, const char **sources, const size_t *lengths,
                        const char *name, unsigned arguments, const int *types, int flags, char **error) {
  KernelAlloc *build = ((Context *)context)->operations->original->kernel_alloc;
  if (count != 1 || !lengths || !lengths[0] || (strcmp(name, "elem") && strcmp(name, "take1")))
    return build(kernel, context, count, sources, lengths, name, arguments, types, flags, error);

  // Positions stay narrow, since dividing wide ones is slow.
  std::string code(sources[0], lengths[0]);
  const size_t offsets = code.find("\nga_uint pos;\n");
  if (offsets != code.npos) replace(code, "\nga_uint ", "\nga_size ", offsets + 1, code.find("\npos = ii", offsets));
  replace(code, "\nga_uint i;", "\nga_size i;");
  replace(code, "p += pos * (ga_int)", "p += (ga_ssize)pos * ");
  replace(code, "ga_int ii0 =", "ga_ssize ii0 =");
  replace(code, "(ga_int)d0", "(ga_ssize)d0");
  replace(code, "ga_uint pos0 =", "ga_size pos0 =");
  replace(code, "ii0 * (ga_uint)s0", "ii0 * s0");
  replace(code, "ga_uint p = pos0", "ga_size p = pos0");
  const char *source = code.c_str();
  const size_t length = code.size();
  return build(kernel, context, 1, &source, &length, name, arguments, types, flags, error);
}

// The table is constant, so the context gets a copy, which lasts as long as the process. Contexts share it, since
// libgpuarray copies from GPU to GPU directly only if their tables are the same.
extern "C" __attribute__((visibility("default"))) void widen_offsets(Context *context) {
  if (context->operations->kernel_alloc == kernel_alloc) return;
  static std::map<const Operations *, Operations> &copies = *new std::map<const Operations *, Operations>;
  Operations *copy = &copies[context->operations];
  memcpy(copy, context->operations, sizeof *copy - sizeof copy->original);
  copy->original = context->operations;
  copy->kernel_alloc = kernel_alloc;
  context->operations = copy;
  context->copy_kernels = NULL;  // any that were built already are narrow
}
