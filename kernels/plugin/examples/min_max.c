// A plugin that adds an op with two outputs: the least and the largest value along the last axis.
//
//   cc -O2 -shared -fPIC -I TREE/include min_max.c -o min_max.so

#include <math.h>
#include <opserve/plugin.h>

static const char* Infer(const OpserveCall* call, OpserveType* outputs) {
  const DLTensor* x = &call->inputs[0];
  if (x->ndim == 0 || x->shape[x->ndim - 1] == 0) return "x needs a last axis that is not empty";
  --outputs[0].ndim;
  --outputs[1].ndim;
  return NULL;
}

static const char* Run(const OpserveCall* call) {
  const int64_t size = call->inputs[0].shape[call->inputs[0].ndim - 1];
  const float* x = call->inputs[0].data;
  float* low = call->outputs[0].data;
  float* high = call->outputs[1].data;
  for (int64_t row = 0; row < OpserveElementCount(&call->outputs[0]); ++row, x += size) {
    low[row] = high[row] = x[0];
    for (int64_t i = 1; i < size; ++i) {
      if (x[i] < low[row] || isnan(x[i])) low[row] = x[i];
      if (x[i] > high[row] || isnan(x[i])) high[row] = x[i];
    }
  }
  return NULL;
}

static const OpserveOp kOp = {.name = "MinMax",
                              .doc = "The least and the largest value along the last axis.",
                              .inputs = "x",
                              .dtypes = "float32",
                              .infer = Infer,
                              .outputs = "low, high"};

static const OpserveKernel kKernel = {
    .op = "MinMax", .backend = OPSERVE_CPU, .name = "loops", .run = Run, .max_outputs = 2};

const OpservePlugin opserve_plugin = {.version = OPSERVE_PLUGIN_VERSION,
                                      .name = "min_max",
                                      .kernels = &kKernel,
                                      .kernel_count = 1,
                                      .ops = &kOp,
                                      .op_count = 1};
