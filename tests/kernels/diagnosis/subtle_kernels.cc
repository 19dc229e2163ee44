// A plugin whose faults are easy to miss, and a new op with no reference kernel.

#include <opserve/plugin.h>

#include <algorithm>
#include <cmath>
#include <iterator>

namespace {

float* Elements(const DLTensor& tensor) { return static_cast<float*>(tensor.data); }

template <typename Function>
const char* Apply(const OpserveCall* call, Function function) {
  float* x = Elements(call->inputs[0]);
  std::transform(x, x + OpserveElementCount(&call->output), Elements(call->output), function);
  return nullptr;
}

const char* OnlyFloat32(const OpserveCall* call, int64_t*) {
  return call->output.dtype.code == kDLFloat && call->output.dtype.bits == 32 ? nullptr
                                                                              : "another dtype";
}

const char* Copy(const OpserveCall* call) {
  return Apply(call, [](float x) { return x; });
}

const char* ReluWithoutNan(const OpserveCall* call) {
  return Apply(call, [](float x) { return x > 0 ? x : 0; });
}

const char* ExpWithoutTail(const OpserveCall* call) {
  return Apply(call, [](float x) { return x < -3 ? 0 : std::exp(x); });
}

const char* SquareInPlace(const OpserveCall* call) {
  return Apply(call, [](float& x) { return x *= x; });
}

const OpserveOp kCopy = {"Same", "x.", "x", "float32"};

const OpserveKernel kKernels[] = {
    {"Neg", OPSERVE_CPU, "copy", OnlyFloat32, Copy},
    {"ReLU", OPSERVE_CPU, "no_nan", OnlyFloat32, ReluWithoutNan},
    {"Exp", OPSERVE_CPU, "no_tail", OnlyFloat32, ExpWithoutTail},
    {"Square", OPSERVE_CPU, "in_place", OnlyFloat32, SquareInPlace},
    {"Same", OPSERVE_CPU, "copy", nullptr, Copy},
};

}  // namespace

const OpservePlugin opserve_plugin = {OPSERVE_PLUGIN_VERSION, "subtle", kKernels,
                                      std::size(kKernels),    &kCopy,   1};
