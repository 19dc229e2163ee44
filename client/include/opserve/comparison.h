// What Network::Compare finds. docs/diagnosis.md explains the measures and the verdicts.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opserve/api.h"
#include "opserve/network.h"

namespace opserve::client {

// How a tensor differs from the reference's.
struct Difference {
  TensorType type;  // The reference's.
  // The largest difference, over the reference's largest finite magnitude. It is infinite where
  // only one side is NaN or infinite, or the shapes differ. For integers and bool it is the
  // fraction of the elements that differ.
  double error = 0;
  // The error that rounding explains.
  double tolerance = 0;
  int64_t count_over_tolerance = 0;
  // Elements that are NaN or infinite where the reference's are not.
  int64_t non_finite_count = 0;
  // The element that is furthest off, and its two values.
  std::vector<int64_t> worst_index;
  double got = 0, want = 0;
  bool shapes_differ = false;
};

enum class Verdict {
  kOk = 1,
  kInherited,  // Right by itself, but it reads the results of a guilty node.
  kSensitive,  // Its kernels are right, but it magnifies rounding, as a tie does.
  kUnchecked,  // The reference ran it on both sides.
  kWrong,      // It gives a wrong result for right inputs.
  kOverflow,   // The precision cannot hold a value, which becomes infinite or NaN.
  kImprecise,  // Its kernels are right, but rounding spoils the result.
};

constexpr bool IsGuilty(Verdict verdict) { return verdict >= Verdict::kWrong; }

// "overflow"
OPSERVE_API std::string ToString(Verdict verdict);

// One output of one node.
struct NodeComparison {
  int64_t node = 0;  // Its place in the network's list.
  std::string op;
  std::string output;
  Verdict verdict = Verdict::kOk;
  Difference own;                    // When the node is fed the reference's inputs.
  Difference total;                  // When it is fed by the nodes before it, run one at a time.
  std::vector<std::string> kernels;  // Those that do its work in the real plan.
};

// The largest error in each cell of a grid over two of a tensor's axes.
struct HeatMap {
  int64_t row_axis = -1, column_axis = -1;  // -1 is none.
  int64_t rows = 0, columns = 0;
  std::vector<double> errors;  // Row-major.
};

// A guilty node, or a fused group that is wrong although its members are right.
struct Finding {
  Verdict verdict = Verdict::kWrong;
  std::string output;
  // The nodes, by their first outputs, and their ops. None, if only the plan as a whole is off.
  std::vector<std::string> nodes, ops;
  std::vector<std::string> kernels;
  std::string explanation;
  Difference difference;
  std::optional<HeatMap> heat_map;  // For the first 16 findings.
};

// A small network that shows a finding. Its parameters are arrays.
struct Reproducer {
  NetworkBuilder network;
  std::map<std::string, Array> inputs, expected;
  CallOptions options;
  double rtol = 0, atol = 0;
  // Whether the server saw it fail. A fault may need more of the network to show.
  bool fails = false;
};

struct Comparison {
  struct Output {
    std::string name;
    Difference difference;
  };

  std::string backend;
  std::string precision;
  // The reference ran both sides, so nothing was checked.
  bool self_comparison = false;
  // Both are in the order of execution. Values that no output depends on are left out.
  std::vector<NodeComparison> nodes;
  std::vector<Finding> findings;
  // Of the real plan, run undisturbed. None, if it failed.
  std::vector<Output> outputs;
  // The first value that is NaN or infinite where the reference's is not, and the first in which
  // the reference itself has one. Each is empty if there is none.
  std::string first_non_finite, first_non_finite_in_reference;
  std::vector<std::string> fallbacks;
  std::optional<Reproducer> reproducer;

  bool diverged() const { return !findings.empty(); }
  bool passed() const { return !diverged() && !self_comparison; }
};

}  // namespace opserve::client
