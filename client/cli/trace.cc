#include "client/cli/trace.h"

#include <nlohmann/json.hpp>

namespace opserve::client::cli {

std::string ToTrace(const Plan& profile) {
  nlohmann::json events = nlohmann::json::array();
  // Whole nanoseconds, or rounding would make neighbours overlap.
  int64_t start_ns = 0;
  for (const Plan::Step& step : profile.steps) {
    const auto duration_ns = static_cast<int64_t>(step.time_ms.value_or(0) * 1e6);
    events.push_back({{"name", step.name},
                      {"cat", step.backend},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", start_ns / 1e3},
                      {"dur", duration_ns / 1e3},
                      {"args",
                       {{"kernel", step.kernel},
                        {"nodes", step.nodes},
                        {"inputs", step.inputs},
                        {"output", step.output}}}});
    start_ns += duration_ns;
  }
  return nlohmann::json{{"traceEvents", events}}.dump();
}

}  // namespace opserve::client::cli
