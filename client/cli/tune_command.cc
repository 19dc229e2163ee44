#include <absl/strings/match.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/network_file.h"
#include "client/lib/bridge.h"

namespace opserve::client::cli {
namespace {

bool IsFloat32(const TunedNode& node) { return node.format == "float32"; }

// Before the work, whose result would otherwise be lost.
void CheckOutput(const std::filesystem::path& path) {
  if (!absl::EndsWithIgnoreCase(path.string(), ".opserve")) {
    internal::Throw(Reason::kInvalidRequest, "--output must end in .opserve, got {}",
                    path.string());
  }
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    internal::Throw(Reason::kInvalidFile, "--output: {} is a folder", path.string());
  }
  if (path.has_parent_path() && !std::filesystem::is_directory(path.parent_path(), ignored)) {
    internal::Throw(Reason::kInvalidFile, "--output: there is no folder {}",
                    path.parent_path().string());
  }
}

Json ToJson(const Tuning& tuning, const std::string& file) {
  Json nodes = Json::array();
  for (const auto& [op, output, format] : tuning.nodes) {
    nodes.push_back({{"op", op}, {"output", output}, {"format", format}});
  }
  return {{"file", file},
          {"backend", tuning.backend},
          {"strict_ms", tuning.strict_ms},
          {"tuned_ms", tuning.tuned_ms},
          {"tuning_samples", tuning.tuning_samples},
          {"tuning_error", tuning.tuning_error},
          {"held_out_samples", tuning.held_out_samples},
          {"held_out_error", tuning.held_out_samples > 0 ? Json(tuning.held_out_error) : Json()},
          {"nodes", nodes}};
}

void PrintNodes(Console& console, const Tuning& tuning, bool all) {
  constexpr size_t kShortTable = 20;
  std::vector<std::vector<std::string>> rows = {{"op", "output", "format"}};
  std::map<std::string, size_t> counts;
  for (const auto& [op, output, format] : tuning.nodes) {
    rows.push_back({op, output, format});
    ++counts[format];
  }
  if (!all && tuning.nodes.size() > kShortTable) {
    rows = {{"format", "nodes (--all lists them)"}};
    for (const auto& [format, count] : counts) rows.push_back({format, std::to_string(count)});
  }
  console.PrintTable(rows);
  console.Print();
}

void PrintReport(Console& console, const Tuning& tuning, const TuneCommand& command) {
  if (!tuning.nodes.empty()) PrintNodes(console, tuning, command.all);
  if (tuning.nodes.empty()) {
    console.Print(
        "it is unchanged: it has no matmul or convolution of a kind that can be tuned, or the "
        "samples give those only zeros");
  } else if (std::ranges::all_of(tuning.nodes, IsFloat32)) {
    console.Print(fmt::format("it stays strict: nothing within {:g} is faster on {}",
                              command.max_error, tuning.backend));
  } else {
    console.Print(fmt::format("{:.3g} ms on {}, where strict takes {:.3g}: {:.2f} times as fast",
                              tuning.tuned_ms, tuning.backend, tuning.strict_ms,
                              tuning.strict_ms / tuning.tuned_ms));
    std::string errors = fmt::format("error {:.3g} on {}", tuning.tuning_error,
                                     Counted(tuning.tuning_samples, "sample"));
    if (tuning.held_out_samples > 0) {
      errors += fmt::format(", and {:.3g} on {} held out", tuning.held_out_error,
                            tuning.held_out_samples);
    }
    console.Print(errors);
  }
  console.Print(console.Paint("wrote " + command.output));
}

}  // namespace

ExitCode TuneCommand::Execute(Context& context) const {
  CheckOutput(output);
  if (!context.flags().precision.empty()) {
    internal::Throw(Reason::kInvalidRequest,
                    "tune chooses the precisions, so it takes no --precision");
  }
  NetworkFile file = LoadNetworkFile(context, network, MissingInputs::kSamples);
  file.options.precision = "strict";
  const auto show = [&](const std::string& stage, int64_t done, int64_t total) {
    context.console().ShowProgress(done, total, stage);
  };
  const Tuning tuning = internal::InContext(network.path, [&] {
    return file.Build(context.Connect()).Tune(file.samples, max_error, file.options, {show});
  });
  tuning.network.Export(output, file.options);
  if (tuning.held_out_samples == 0 && !std::ranges::all_of(tuning.nodes, IsFloat32)) {
    context.console().Warn(
        "one sample is too few to check the result on another; give --input again, or a batch");
  }
  if (context.flags().json) {
    context.Print(ToJson(tuning, output));
  } else {
    PrintReport(context.console(), tuning, *this);
  }
  return ExitCode::kOk;
}

}  // namespace opserve::client::cli
