// The example's MaxPool, also for onnx.MaxPool, with a fault at one border pixel: the first output
// whose window hangs over the edge of the image is too large by 1.

#include <opserve/plugin.h>

#define opserve_plugin example_plugin
#include "kernels/plugin/examples/max_pool.c"  // NOLINT(bugprone-suspicious-include)
#undef opserve_plugin

static int HangsOver(Window window, int64_t position, int64_t size) {
  const int64_t start = position * window.stride - window.pad_before;
  return start < 0 || start + window.size > size;
}

static const char* PoolWrongly(const OpserveCall* call, Window down, Window across) {
  const DLTensor *x = &call->inputs[0], *y = &call->output;
  Pool(x, y, down, across);
  for (int64_t i = 0; i < y->shape[2] * y->shape[3]; ++i) {
    if (HangsOver(down, i / y->shape[3], x->shape[2]) ||
        HangsOver(across, i % y->shape[3], x->shape[3])) {
      ((float*)y->data)[i] += 1;
      break;
    }
  }
  return NULL;
}

static const char* RunWrongly(const OpserveCall* call) {
  return PoolWrongly(call, WindowOf(call, 0), WindowOf(call, 1));
}

// ONNX's lists are empty by default.
static int64_t ItemOr(const OpserveCall* call, const char* name, int index, int64_t otherwise) {
  const OpserveAttr* attr = OpserveFindAttr(call, name);
  return index < attr->count ? (int64_t)attr->numbers[index] : otherwise;
}

static Window OnnxWindowOf(const OpserveCall* call, int axis) {
  return (Window){ItemOr(call, "kernel_shape", axis, 1), ItemOr(call, "strides", axis, 1),
                  ItemOr(call, "pads", axis, 0)};
}

static const char* AcceptOnnx(const OpserveCall* call, int64_t* scratch_bytes) {
  (void)scratch_bytes;
  const int is_plain = call->output.ndim == 4 && call->output.dtype.bits == 32 &&
                       ItemOr(call, "dilations", 0, 1) * ItemOr(call, "dilations", 1, 1) == 1 &&
                       strcmp(OpserveFindAttr(call, "auto_pad")->text, "NOTSET") == 0;
  return is_plain ? NULL : "it takes only float32 images, with explicit padding and no dilation";
}

static const char* RunOnnxWrongly(const OpserveCall* call) {
  return PoolWrongly(call, OnnxWindowOf(call, 0), OnnxWindowOf(call, 1));
}

static const OpserveKernel kWrongKernels[] = {
    {"MaxPool", OPSERVE_CPU, "loops", Accept, RunWrongly},
    {"onnx.MaxPool", OPSERVE_CPU, "loops", AcceptOnnx, RunOnnxWrongly},
};

const OpservePlugin opserve_plugin = {.version = OPSERVE_PLUGIN_VERSION,
                                      .name = "wrong_max_pool",
                                      .kernels = kWrongKernels,
                                      .kernel_count = 2};
