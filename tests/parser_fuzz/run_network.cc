#include "tests/parser_fuzz/run_network.h"

#include <algorithm>

#include "kernels/engine/engine.h"
#include "kernels/reference/backend.h"

namespace opserve::fuzzers {
namespace {

constexpr int64_t kOpenSize = 2;

// A back end that has another behind it gets all the passes.
Engine& OptimizingEngine() {
  static Engine engine([] {
    EngineConfig config{.max_step_work = 1 << 20};
    for (int i = 0; i < 2; ++i) config.backends.push_back(reference::CreateBackend(SmallHost()));
    return config;
  }());
  return engine;
}

absl::StatusOr<Types> InputTypes(const NetworkSpec& spec, const std::optional<Vmap>& vmap) {
  Types types;
  for (const NamedType& input : spec.inputs) {
    const size_t index = types.size();
    TensorType& type = types.emplace_back(input.type);
    std::ranges::replace_if(type.shape, [](int64_t size) { return size < 0; }, kOpenSize);
    if (vmap && index < vmap->in_axes.size() && vmap->in_axes[index]) {
      const int64_t axis = *vmap->in_axes[index];
      const int64_t place =
          std::clamp<int64_t>(axis < 0 ? axis + type.rank() + 1 : axis, 0, type.rank());
      type.shape.insert(type.shape.begin() + place, vmap->axis_size.value_or(kOpenSize));
    }
    RETURN_IF_ERROR(ValidateType(type));
  }
  return types;
}

}  // namespace

Device& SmallHost() {
  static HostDevice host({.limit_bytes = 128 << 10});
  return host;
}

absl::StatusOr<Tensor> Repeating(std::span<const double> values, const TensorType& type) {
  static constexpr double kZerosAndOnes[] = {1, 0, 1};
  if (values.empty()) values = kZerosAndOnes;
  RETURN_IF_ERROR(Tensor::Allocate(type, SmallHost()).status());
  std::vector<double> all(type.element_count());
  for (size_t i = 0; i < all.size(); ++i) all[i] = values[i % values.size()];
  return Tensor::FromValues(type, all, SmallHost());
}

absl::Status RunNetwork(NetworkSpec spec, const RunOptions& options,
                        std::map<std::string, std::vector<double>> values) {
  Engine& engine = OptimizingEngine();
  ASSIGN_OR_RETURN(const std::shared_ptr<const Network> network, Network::Create(std::move(spec)));
  ASSIGN_OR_RETURN(const Types types, InputTypes(network->spec(), options.vmap));
  // As `explain` does, for types of any size. It refuses shapes that depend on data.
  absl::Status planned = engine.GetPlan(*network, types, options).status();
  if (!planned.ok() && !HasReason(planned, Reason::kInvalidRequest)) return planned;

  std::vector<Tensor> inputs;
  for (const NamedType& input : network->spec().inputs) {
    ASSIGN_OR_RETURN(Tensor tensor, Repeating(values[input.name], types[inputs.size()]));
    inputs.push_back(std::move(tensor));
  }
  // A Loop may never end.
  const RequestContext context{.deadline = RequestContext::Clock::now() + std::chrono::seconds(1)};
  return engine.Run(*network, std::move(inputs), options, {.request_context = context}).status();
}

}  // namespace opserve::fuzzers
