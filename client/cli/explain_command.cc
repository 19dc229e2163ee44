#include <absl/strings/ascii.h>

#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/network_file.h"
#include "client/cli/trace.h"
#include "client/lib/bridge.h"
#include "client/workload/files.h"

namespace opserve::client::cli {
namespace {

Json ToJson(const Plan::Step& step) {
  Json json = {{"name", step.name},
               {"kernel", step.kernel},
               {"backend", step.backend},
               {"nodes", step.nodes},
               {"inputs", step.inputs},
               {"output", step.output},
               {"scratch_bytes", step.scratch_bytes},
               {"fallback_reason", step.fallback_reason}};
  if (step.time_ms) json["time_ms"] = *step.time_ms;
  return json;
}

Json ToJson(const Plan& plan) {
  Json steps = Json::array(), outputs = Json::array();
  for (const Plan::Step& step : plan.steps) steps.push_back(ToJson(step));
  for (const NamedType& output : plan.outputs) outputs.push_back(cli::ToJson(output));
  return {{"backend", plan.backend},
          {"precision", plan.precision},
          {"arena_bytes", plan.arena_bytes},
          {"constant_bytes", plan.constant_bytes},
          {"steps", steps},
          {"outputs", outputs}};
}

void PrintStep(Console& console, size_t index, const Plan::Step& step, double total_ms) {
  std::string line = fmt::format("{:>3}  {}  {}", index, console.Paint(step.name, Style::kBold),
                                 console.Paint(step.backend + ": " + step.kernel));
  if (step.time_ms && total_ms > 0) {
    line += fmt::format("  {:.4f} ms, {:.0f}%", *step.time_ms, 100 * *step.time_ms / total_ms);
  }
  console.Print(line);

  const auto print_detail = [&](const std::string& text, Style style) {
    console.Print("     " + console.Paint(text, style));
  };
  print_detail(fmt::format("{} -> {}", fmt::join(step.inputs, ", "), step.output), Style::kPlain);
  if (!step.nodes.empty())
    print_detail(fmt::format("for {}", fmt::join(step.nodes, ", ")), Style::kDim);
  if (step.scratch_bytes > 0)
    print_detail("scratch " + FormatBytes(step.scratch_bytes), Style::kDim);
  if (!step.fallback_reason.empty())
    print_detail("fallback: " + step.fallback_reason, Style::kYellow);
}

void PrintPlan(Console& console, const std::string& path, const Plan& plan) {
  double total_ms = 0;
  for (const Plan::Step& step : plan.steps) total_ms += step.time_ms.value_or(0);

  console.Print(
      console.Paint(fmt::format("{} on {}, {}", path, plan.backend, plan.precision), Style::kBold));
  for (size_t i = 0; i < plan.steps.size(); ++i) PrintStep(console, i, plan.steps[i], total_ms);
  for (const auto& [name, type] : plan.outputs) {
    console.Print(console.Paint(fmt::format("output {}: {}", name, ToString(type))));
  }
  console.Print(fmt::format("{}, arena {}, constants {}{}", Counted(plan.steps.size(), "step"),
                            FormatBytes(plan.arena_bytes), FormatBytes(plan.constant_bytes),
                            total_ms > 0 ? fmt::format(", {:.4f} ms", total_ms) : ""));
}

}  // namespace

ExitCode ExplainCommand::Execute(Context& context) const {
  const NetworkFile file = LoadNetworkFile(context, network, MissingInputs::kRandom);
  const Client& client = context.Connect();
  const Network built = internal::InContext(network.path, [&] { return file.Build(client); });
  if (dot) {
    const std::string graph = internal::InContext(network.path, [&] {
      return profile ? built.DrawProfile(file.inputs, file.options)
                     : built.Draw(file.input_types(), file.options);
    });
    if (context.flags().json) {
      context.Print({{"dot", graph}});
    } else {
      context.console().Print(absl::StripTrailingAsciiWhitespace(graph));
    }
    return ExitCode::kOk;
  }
  const Plan plan = internal::InContext(network.path, [&] {
    if (profile || !trace.empty()) return built.Profile(file.inputs, file.options);
    return built.Explain(file.input_types(), file.options);
  });
  if (!trace.empty()) workload::WriteFile(trace, ToTrace(plan));
  if (context.flags().json) {
    context.Print(ToJson(plan));
  } else {
    PrintPlan(context.console(), network.path, plan);
  }
  return ExitCode::kOk;
}

}  // namespace opserve::client::cli
