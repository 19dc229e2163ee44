// Checks each step of the plan that really runs, with its fusions, kernels and layouts, against the
// reference's kernel on the same inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/diagnosis/difference.h"
#include "kernels/diagnosis/rounding.h"
#include "kernels/engine/engine.h"

namespace opserve::diagnosis {

inline constexpr size_t kMaxHeatMaps = 16;

struct WrongStep {
  std::string name;
  std::string kernel;
  Origins origins;
  Difference difference;
  std::optional<HeatMap> heat_map;
};

struct Audit {
  std::vector<WrongStep> wrong_steps;
  // The reference's result replaces each step's, so no fault hides another. These are therefore
  // wrong only if the plan is, or a plugin's kernel, for which the reference has no twin.
  std::vector<Tensor> outputs;
};

// "cpu: depthwise 3x3"
std::string KernelOf(const Step& step);

NumericsFlags NumericsFlagsOf(const RunOptions& options, const Backend& backend);

// `also_allowed` widens every step's allowance.
absl::StatusOr<Audit> AuditPlan(Engine& engine, const Network& network, std::vector<Tensor> inputs,
                                const RunOptions& options, const Allowance& also_allowed,
                                const RequestContext& request_context);

}  // namespace opserve::diagnosis
