// A plugin that adds ops. Their kernels are right.

#include <opserve/plugin.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <stdexcept>
#include <string_view>

namespace {

std::span<float> FloatsOf(const DLTensor& tensor) {
  return {static_cast<float*>(tensor.data), static_cast<size_t>(OpserveElementCount(&tensor))};
}

double NumberOf(const OpserveCall* call, const char* name) {
  return OpserveFindAttr(call, name)->numbers[0];
}

const char* InferFold(const OpserveCall* call, OpserveType* output) {
  if (output->ndim == 0) return "x needs an axis";
  --output->ndim;
  const bool fits = call->input_count == 1 || OpserveElementCount(&call->inputs[1]) == 1;
  return fits ? nullptr : "start must have one element";
}

const char* AskForScratch(const OpserveCall* call, int64_t* scratch_bytes) {
  *scratch_bytes = OpserveElementCount(&call->output) * int64_t{sizeof(double)};
  return nullptr;
}

template <typename Sum>
const char* Fold(const OpserveCall* call) {
  const DLTensor& input = call->inputs[0];
  if (reinterpret_cast<uintptr_t>(input.data) % 256 != 0) return "x is not aligned";
  const std::span<float> x = FloatsOf(input), y = FloatsOf(call->output);
  const std::span sums(static_cast<Sum*>(call->scratch), y.size());
  const bool squares = std::string_view(OpserveFindAttr(call, "of")->text) == "squares";
  std::ranges::fill(sums, call->input_count > 1 ? FloatsOf(call->inputs[1])[0] : 0);
  for (size_t i = 0; i < x.size(); ++i) {
    sums[i / input.shape[input.ndim - 1]] += squares ? x[i] * x[i] : x[i];
  }
  for (size_t i = 0; i < y.size(); ++i)
    y[i] = static_cast<float>(NumberOf(call, "scale") * sums[i]);
  return nullptr;
}

const char* Shift(const OpserveCall* call) {
  const auto by = static_cast<float>(NumberOf(call, "by"));
  if (by == 1000) throw std::runtime_error("too far");
  if (by == 2000) return "far too far";
  std::ranges::transform(FloatsOf(call->inputs[0]), FloatsOf(call->output).begin(),
                         [&](float x) { return x + by; });
  return nullptr;
}

const char* RefuseAll(const OpserveCall*, OpserveType*) { return "nothing will do"; }

const OpserveAttrDef kFoldAttrs[] = {
    {"scale", OPSERVE_NUMBER, "1", "Multiplies the result."},
    {"of", OPSERVE_WORD, "\"values\"", "What is summed.", "values, squares"},
};
const OpserveAttrDef kBy = {"by", OPSERVE_INTEGER, nullptr, "What is added."};

const OpserveOp kOps[] = {
    {"Fold", "Sums the last axis.", "x, [start]", "float32", kFoldAttrs, 2, InferFold},
    {"Shift", "Has no reference.", "x", "float32", &kBy, 1},
    {"Picky", "Has no legal call.", "x", "float32", &kBy, 1, RefuseAll},
};

const OpserveKernel kKernels[] = {
    {"Fold", OPSERVE_CPU, "floats", AskForScratch, Fold<float>},
    {"Fold", OPSERVE_REFERENCE, "doubles", AskForScratch, Fold<double>},
    {"Shift", OPSERVE_CPU, "loop", nullptr, Shift},
    {"Picky", OPSERVE_CPU, "loop", nullptr, Shift},
};

}  // namespace

const OpservePlugin opserve_plugin = {OPSERVE_PLUGIN_VERSION, "new_ops", kKernels,
                                      std::size(kKernels),    kOps,      std::size(kOps)};
