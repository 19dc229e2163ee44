// A plugin whose kernels meet calls with several outputs.

#include <opserve/plugin.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <span>
#include <vector>

namespace {

template <typename T>
std::span<T> ElementsOf(const DLTensor& tensor) {
  return {static_cast<T*>(tensor.data), static_cast<size_t>(OpserveElementCount(&tensor))};
}

double NumberOf(const OpserveCall* call, const char* name) {
  return OpserveFindAttr(call, name)->numbers[0];
}

const char* AcceptTopK(const OpserveCall* call, int64_t* /*scratch_bytes*/) {
  const bool fits = call->output.dtype.bits == 32 && call->output.ndim == 1;
  return fits && NumberOf(call, "largest") != 0 ? nullptr : "it takes the largest of a vector";
}

// Its fault: of equal values, the last comes first. So only the second output can be wrong.
const char* TopK(const OpserveCall* call) {
  const std::span x = ElementsOf<float>(call->inputs[0]);
  std::vector<int64_t> order(x.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return x[i]; });
  for (int64_t i = 0; i < call->output.shape[0]; ++i) {
    ElementsOf<float>(call->outputs[0])[i] = x[order[i]];
    ElementsOf<int64_t>(call->outputs[1])[i] = order[i];
  }
  return nullptr;
}

// For windows of one element, where it is a copy.
const char* MaxPoolOfOneOutput(const OpserveCall* call) {
  if (call->output_count != 1) return "it was given several outputs";
  std::ranges::copy(ElementsOf<float>(call->inputs[0]), ElementsOf<float>(call->output).begin());
  return nullptr;
}

const char* InferCut(const OpserveCall* call, OpserveType* outputs) {
  outputs[0].shape[0] = static_cast<int64_t>(NumberOf(call, "at"));
  outputs[1].shape[0] -= outputs[0].shape[0];
  return nullptr;
}

// For vectors, so it also serves onnx.Split.
const char* Cut(const OpserveCall* call) {
  const float* x = ElementsOf<float>(call->inputs[0]).data();
  for (const DLTensor& output : std::span(call->outputs, call->output_count)) {
    for (float& y : ElementsOf<float>(output)) y = *x++;
  }
  return nullptr;
}

const char* Overrun(const OpserveCall* call) {
  static_cast<float*>(call->outputs[1].data)[OpserveElementCount(&call->outputs[1])] = 0;
  return nullptr;
}

const OpserveAttrDef kAt = {"at", OPSERVE_INTEGER, nullptr, "The size of the head."};

const OpserveOp kOps[] = {
    {"Cut", "Cuts a vector in two.", "x", "float32", &kAt, 1, InferCut, "head, tail"},
    {"Overrun", "Writes past its second output.", "x", "float32", nullptr, 0, nullptr, "a, b"},
};

const OpserveKernel kKernels[] = {
    {"onnx.TopK", OPSERVE_CPU, "sort", AcceptTopK, TopK, 2},
    {"onnx.MaxPool", OPSERVE_CPU, "copy", nullptr, MaxPoolOfOneOutput},
    {"onnx.Split", OPSERVE_CPU, "up_to_three", nullptr, Cut, 3},
    {"Cut", OPSERVE_CPU, "cut", nullptr, Cut, 2},
    {"Overrun", OPSERVE_CPU, "overrun", nullptr, Overrun, 2},
};

}  // namespace

const OpservePlugin opserve_plugin = {OPSERVE_PLUGIN_VERSION, "several", kKernels,
                                      std::size(kKernels),    kOps,      std::size(kOps)};
