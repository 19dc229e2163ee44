// A network's nodes as one list of calls, in which control flow is jumps.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/core/network_spec.h"
#include "kernels/ops/op.h"

namespace opserve {

// Values are numbered: the inputs, the parameters, then the results of calls. A subgraph's inputs
// have the numbers of the values that its node passes to it.
struct Call {
  enum class Kind {
    kOp,
    // An If is: kBranch, one branch, kJoin, the other branch, kJoin.
    kBranch,  // Reads the condition, and jumps to `target` if it is false.
    kJoin,    // Gives its inputs as the If's results, and jumps to `target`.
    // A Loop is: kLoopBegin, the body, kLoopEnd. Each is the other's `target`.
    kLoopBegin,  // Reads the trip count, the condition and the carried values. Gives the body's.
    kLoopEnd,    // Reads the body's outputs. Gives the Loop's.
    // The engine does these itself, as it does those two. See growing_values.h.
    kAppend,       // An onnx.Concat that extends a growing value.
    kPick,         // An onnx.Gather from one.
    kGrowingJoin,  // A kJoin that gives one.
  };

  // Where a call is, if it is inside a subgraph.
  struct Nested {
    const Subgraph* subgraph;
    int node;
  };

  Kind kind = Kind::kOp;
  int node = 0;  // Of the network itself, so the outermost If or Loop for a nested call.
  std::optional<Nested> nested;
  std::shared_ptr<const Op> op;  // Calls with equal names and attributes share it.
  std::vector<int> inputs;
  int first_output = 0;
  size_t output_count = 0;
  int target = 0;
  Types scan_types;  // For kLoopBegin, if the node declares them.
};

struct Schedule {
  struct ValueInfo {
    int producer = -1;        // A position in `calls`, unless it is an input or a parameter.
    int last_use = -1;        // Likewise. The network's outputs are used after the last call.
    bool is_static = false;   // It depends on parameters alone.
    bool is_growing = false;  // It stays in the frame, and no plan reads it.
  };

  // `spec` is within the limits of network_limits.h, and outlives the result.
  static absl::StatusOr<Schedule> Of(const NetworkSpec& spec);

  std::vector<Call> calls;
  std::vector<ValueInfo> values;
  std::vector<int> order;    // The network's own nodes, each after those that it reads from.
  std::vector<int> outputs;  // Values.
  bool has_branches = false, has_loops = false;
};

// Says in an error which node it is about.
absl::Status BlameNode(const absl::Status& status, const NetworkSpec& spec, int node);
absl::Status BlameNested(const absl::Status& status, const std::optional<Call::Nested>& nested);

}  // namespace opserve
