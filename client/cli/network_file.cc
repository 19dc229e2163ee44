#include "client/cli/network_file.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <ranges>

#include "client/lib/bridge.h"
#include "client/workload/workload.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;

// In the shape that `examples` has for it, or else the declared one with dynamic sizes of 1.
void AddRandomForMissing(NetworkFile& file, const Inputs& examples, Console& console) {
  for (auto [name, type] : file.network.inputs()) {
    if (file.inputs.contains(name)) continue;
    if (examples.contains(name)) {
      type.shape = workload::TypeOf(examples.at(name)).shape;
    } else if (file.options.vmap) {
      internal::Throw(Reason::kInvalidRequest, "vmap: input {:?} needs a case, --input or --shape",
                      name);
    }
    // A batch of 1 is usual, but a height or a length of 1 is seldom what is meant.
    if (std::ranges::count(type.shape | std::views::drop(1), kDynamic) > 0) {
      console.Warn(fmt::format("input {:?} is {}, and with no --shape its dynamic sizes are 1",
                               name, ToString(type)));
    }
    std::ranges::replace(type.shape, kDynamic, 1);
    file.inputs.emplace(name, RandomOperand(type, /*seed=*/file.inputs.size()));
  }
}

void RequireAllInputs(const NetworkFile& file) {
  std::vector<std::string> missing;
  for (const auto& [name, type] : file.network.inputs()) {
    if (!file.inputs.contains(name))
      missing.push_back(fmt::format("{:?} ({})", name, ToString(type)));
  }
  if (missing.empty()) return;
  internal::Throw(Reason::kInvalidRequest, "--input is missing for {}", fmt::join(missing, ", "));
}

}  // namespace

NetworkFile LoadNetworkFile(Context& context, const NetworkFlags& flags, MissingInputs missing) {
  const auto import_onnx = [&](const std::filesystem::path& model) {
    return context.Connect().ImportOnnx(model);
  };
  NetworkFile file;
  std::optional<workload::Workload> workload;
  if (absl::EndsWithIgnoreCase(flags.path, ".onnx")) {
    file.network = import_onnx(flags.path);
  } else {
    InContext(flags.path, [&] {
      workload.emplace(flags.path);
      file = {.network = workload->Network(import_onnx), .options = workload->Options()};
    });
  }
  if (!context.flags().precision.empty()) file.options.precision = context.flags().precision;

  const auto first_case = [&] {
    return workload && workload->case_count() > 0 ? workload->InputsOf(0) : Inputs();
  };
  InContext(flags.path, [&] {
    file.inputs = LoadInputs(flags.inputs, file.network.inputs());
    if (file.inputs.empty()) file.inputs = first_case();
    if (missing == MissingInputs::kRandom && file.inputs.size() < file.network.inputs().size()) {
      AddRandomForMissing(file, first_case(), context.console());
    }
    RequireAllInputs(file);
  });
  if (std::ranges::any_of(flags.inputs.normalization.mean, [](double mean) { return mean > 1; })) {
    context.console().Warn("--mean is over 1, but a picture's values go from 0 to 1, not to 255");
  }
  return file;
}

}  // namespace opserve::client::cli
