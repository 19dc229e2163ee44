// The request and the result of a comparison. diagnosis.proto says what the fields mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/diagnosis/difference.h"
#include "kernels/engine/engine.h"

namespace opserve::diagnosis {

struct Tolerance {
  double rtol = 0, atol = 0;
};

// What it refers to outlives the comparison.
struct Subject {
  Engine& engine;
  const Network& network;
  std::vector<Tensor> inputs;
  RunOptions options;
  std::optional<Tolerance> tolerance;  // In place of the default ones.
  RequestContext request_context;

  // Of every run, so that all draw alike.
  uint64_t seed() const { return options.seed.value_or(0); }
  Allowance GivenAllowance() const {
    return tolerance ? Allowance{.rtol = tolerance->rtol, .atol = tolerance->atol} : Allowance();
  }
};

// With the numbers of the message's.
enum class Verdict { kOk = 1, kInherited, kSensitive, kUnchecked, kWrong, kOverflow, kImprecise };

constexpr bool IsGuilty(Verdict verdict) { return verdict >= Verdict::kWrong; }

struct NodeComparison {
  int node;
  std::string output;
  Verdict verdict;
  Difference own, total;
  std::vector<std::string> kernels;
};

struct Finding {
  Verdict verdict;
  std::string output;
  std::vector<int> nodes;  // In the order of execution.
  std::vector<std::string> kernels;
  std::string explanation;
  Difference difference;
  std::optional<HeatMap> heat_map;
  std::optional<Tolerance> tolerance;  // That it misses, if the usual one does not show it.
};

struct Comparison {
  const Backend* backend;
  Precision precision;
  bool is_self_comparison = false;
  std::vector<NodeComparison> nodes;
  std::vector<Finding> findings;
  std::optional<CompiledPlan> plan;  // The real one, unless its run failed.
  std::vector<Difference> outputs;   // Likewise.
  std::string first_non_finite, first_non_finite_in_reference;
};

}  // namespace opserve::diagnosis
