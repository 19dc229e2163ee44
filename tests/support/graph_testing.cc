#include "tests/support/graph_testing.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/compiler/passes/inline_composites.h"
#include "kernels/compiler/placement/placement.h"
#include "kernels/reference/backend.h"
#include "kernels/runtime/execution_slot.h"
#include "tests/support/guarded_backend.h"

namespace opserve::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

template <typename T>
bool Agrees(T got, T want, Tolerance tolerance) {
  if constexpr (std::is_integral_v<T>) {
    return got == want;
  } else {
    const auto a = static_cast<double>(got), b = static_cast<double>(want);
    if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
    return std::abs(a - b) <= tolerance.atol + tolerance.rtol * std::abs(b);
  }
}

const Backend& Reference() {
  static const Backend& backend = *reference::CreateBackend(UnmeteredHost()).release();
  return backend;
}

}  // namespace

Tensor RandomTensor(const TensorType& type, uint64_t seed) {
  Tensor tensor = Tensor::Allocate(type).value();
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal;
  VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
    for (T& element : tensor.elements<T>()) {
      if constexpr (std::is_integral_v<T>) {
        element = static_cast<T>(std::is_same_v<T, bool> ? random() % 2 : random());
      } else {
        element = static_cast<T>(normal(random));
      }
    }
  });
  return tensor;
}

Tolerance ToleranceFor(DType dtype, int64_t terms) {
  const double spread = std::sqrt(static_cast<double>(terms));
  switch (dtype) {
    case DType::kFloat16: return {.rtol = 2e-3, .atol = 4e-6 * spread};
    case DType::kBFloat16: return {.rtol = 1.6e-2, .atol = 4e-6 * spread};
    case DType::kFloat32: return {.rtol = 1e-5, .atol = 4e-6 * spread};
    case DType::kFloat64: return {.rtol = 1e-13, .atol = 1e-13 * spread};
    default: return {};
  }
}

AssertionResult TensorsMatch(const Tensor& got, const Tensor& want, Tolerance tolerance) {
  if (got.type() != want.type()) {
    return AssertionFailure() << fmt::format("got {}, want {}", got.type(), want.type());
  }
  std::vector<size_t> wrong;
  VisitDType(got.dtype(), [&]<typename T>(std::type_identity<T>) {
    const std::span<T> a = got.elements<T>(), b = want.elements<T>();
    for (size_t i = 0; i < a.size(); ++i) {
      if (!Agrees(a[i], b[i], tolerance)) wrong.push_back(i);
    }
  });
  if (wrong.empty()) return AssertionSuccess();
  return AssertionFailure() << fmt::format("{} values of {} are off; element {} is {}, want {}",
                                           wrong.size(), got.type(), wrong[0],
                                           got.ToValues()[wrong[0]], want.ToValues()[wrong[0]]);
}

std::string Describe(const Primitive& primitive) {
  if (const auto* conv = std::get_if<prim::Conv>(&primitive)) {
    return fmt::format("{} {} in {} groups", NameOf(primitive), conv->window.Fields(),
                       conv->groups);
  }
  const auto* scatter = std::get_if<prim::Scatter>(&primitive);
  if (scatter == nullptr || !scatter->reduction) return NameOf(primitive);
  return fmt::format("Scatter with reduction {}", fmt::underlying(*scatter->reduction));
}

Value TestGraph::Feed(Tensor tensor) {
  return Input(inputs_.emplace_back(std::move(tensor)).type());
}

Value TestGraph::RandomInput(const TensorType& type) {
  return Feed(RandomTensor(type, next_seed_++));
}

Value TestGraph::RandomChannelsLastInput(const TensorType& type) {
  TensorType stored = type;
  std::rotate(stored.shape.begin() + 1, stored.shape.begin() + 2, stored.shape.end());
  return MoveAxis(RandomInput(stored), type.rank() - 1, 1);
}

Value TestGraph::RandomConstant(const TensorType& type) {
  return Constant(RandomTensor(type, next_seed_++));
}

absl::StatusOr<GraphRun> RunGraph(const Backend& backend, const TestGraph& graph, Values outputs) {
  const std::unique_ptr<Backend> guarded = Guarded(backend);
  const Placement placement{
      .backends = {backend.device().is_host() ? guarded.get() : &backend, &Reference()},
      .forbid_fallback = true,
      .allow_winograd = graph.allow_winograd};
  Counters counters;
  ASSIGN_OR_RETURN(const Plan plan,
                   Place(InlineComposites(Builder(graph).Finish(std::move(outputs)), backend),
                         placement, counters));
  std::vector<Tensor> inputs = graph.inputs();
  for (Tensor& input : inputs) {
    ASSIGN_OR_RETURN(input, input.To(backend.device()));
  }
  GraphRun run;
  ASSIGN_OR_RETURN(run.outputs, ExecutionSlot(counters).Run(plan, inputs));
  for (Tensor& output : run.outputs) {
    ASSIGN_OR_RETURN(output, output.To(UnmeteredHost()));
  }
  for (const Step& step : plan.steps) run.kernels.push_back(step.kernel->spec().name);
  return run;
}

AssertionResult MatchesReference(const Backend& backend, const TestGraph& graph, Value output,
                                 Tolerance tolerance, std::string_view kernel) {
  const absl::StatusOr<GraphRun> got = RunGraph(backend, graph, {output});
  if (!got.ok()) return AssertionFailure() << got.status();
  const std::string ran = fmt::format(" (kernels: {})", fmt::join(got->kernels, "; "));
  const auto is_wanted = [&](const std::string& name) { return name.find(kernel) != name.npos; };
  if (!kernel.empty() && std::ranges::none_of(got->kernels, is_wanted)) {
    return AssertionFailure() << "no kernel is named " << kernel << ran;
  }
  Counters counters;
  const Plan plan = Place(InlineComposites(Builder(graph).Finish({output}), Reference()),
                          {{&Reference()}}, counters)
                        .value();
  const absl::StatusOr<std::vector<Tensor>> want =
      ExecutionSlot(counters).Run(plan, graph.inputs());
  if (!want.ok()) return AssertionFailure() << "the reference failed: " << want.status();
  return TensorsMatch(got->outputs[0], want->front(), tolerance) << ran;
}

}  // namespace opserve::testing
