// A plugin whose kernels each have one fault for the fuzzer to find.

#include <opserve/plugin.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iterator>

namespace {

template <typename T, typename Function>
const char* Apply(const OpserveCall* call, Function function) {
  const auto* x = static_cast<const T*>(call->inputs[0].data);
  std::transform(x, x + OpserveElementCount(&call->output), static_cast<T*>(call->output.data),
                 function);
  return nullptr;
}

template <int kCode, int kBits>
const char* Only(const OpserveCall* call, int64_t*) {
  const DLDataType dtype = call->output.dtype;
  return dtype.code == kCode && dtype.bits == kBits ? nullptr : "another dtype";
}

// After whole vectors of 16, it is wrong about the last element.
const char* SquareWithBadTail(const OpserveCall* call) {
  Apply<float>(call, [](float x) { return x * x; });
  const int64_t count = OpserveElementCount(&call->output);
  if (count > 16 && count % 16 != 0) static_cast<float*>(call->output.data)[count - 1] = -1;
  return nullptr;
}

const char* RoughTanh(const OpserveCall* call) {
  return Apply<float>(call, [](float x) { return std::tanh(x) * 1.0002f; });
}

// It is wrong only beyond 2^53, which JSON cannot hold.
const char* AbsOfSmallNumbers(const OpserveCall* call) {
  return Apply<int64_t>(call, [](int64_t x) {
    const uint64_t size = x < 0 ? -static_cast<uint64_t>(x) : x;
    return static_cast<int64_t>(size >> 53 == 0 ? size : size - 1);
  });
}

const char* NegOfVectors(const OpserveCall* call) {
  return call->output.ndim > 1 ? "only vectors" : Apply<float>(call, [](float x) { return -x; });
}

const char* AddsToOutput(const OpserveCall* call) {
  const auto* x = static_cast<const float*>(call->inputs[0].data);
  auto* y = static_cast<float*>(call->output.data);
  for (int64_t i = 0; i < OpserveElementCount(&call->output); ++i) y[i] += std::max(x[i], 0.0f);
  return nullptr;
}

const char* WritesPastOutput(const OpserveCall* call) {
  static_cast<float*>(call->output.data)[OpserveElementCount(&call->output)] = 0;
  return Apply<float>(call, [](float x) { return std::sqrt(x); });
}

const char* WritesToInput(const OpserveCall* call) {
  Apply<float>(call, [](float x) { return std::log(x); });
  static_cast<float*>(call->inputs[0].data)[0] = 77;
  return nullptr;
}

const char* Exit(const OpserveCall*) { std::_Exit(9); }

float By(const OpserveCall* call) {
  return static_cast<float>(OpserveFindAttr(call, "by")->numbers[0]);
}

const char* Scale(const OpserveCall* call) {
  return Apply<float>(call, [&](float x) { return x * By(call); });
}

const char* ScaleWithoutSign(const OpserveCall* call) {
  return Apply<float>(call, [&](float x) { return x * std::abs(By(call)); });
}

const OpserveAttrDef kBy = {"by", OPSERVE_INTEGER, "1", "The factor."};
const OpserveOp kScale = {"Scale", "x * by.", "x", "float32", &kBy, 1};

const OpserveKernel kKernels[] = {
    {"Square", OPSERVE_CPU, "tail", Only<kDLFloat, 32>, SquareWithBadTail},
    {"Tanh", OPSERVE_CPU, "rough", Only<kDLFloat, 32>, RoughTanh},
    {"Abs", OPSERVE_CPU, "large", Only<kDLInt, 64>, AbsOfSmallNumbers},
    {"Neg", OPSERVE_CPU, "vectors", Only<kDLFloat, 32>, NegOfVectors},
    {"ReLU", OPSERVE_CPU, "adds", Only<kDLFloat, 32>, AddsToOutput},
    {"Sqrt", OPSERVE_CPU, "overrun", Only<kDLFloat, 32>, WritesPastOutput},
    {"Log", OPSERVE_CPU, "scribble", Only<kDLFloat, 32>, WritesToInput},
    {"Exp", OPSERVE_CPU, "fatal", nullptr, Exit},
    {"Scale", OPSERVE_CPU, "unsigned", nullptr, ScaleWithoutSign},
    {"Scale", OPSERVE_REFERENCE, "signed", nullptr, Scale},
};

}  // namespace

const OpservePlugin opserve_plugin = {OPSERVE_PLUGIN_VERSION, "faulty", kKernels,
                                      std::size(kKernels),    &kScale,  1};
