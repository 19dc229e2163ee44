// A stage is the longest run of a network's calls that compiles to one plan of static shapes. It
// ends where a shape or a branch needs a value that only a run can compute, at each end of a loop's
// body, and at a call on a growing value. Between stages, a frame holds the values that later calls
// read.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "kernels/ir/key.h"
#include "kernels/runtime/plan.h"

namespace opserve {

struct FrameValue {
  // Constants up to this size keep their contents, so that arithmetic on shapes goes on folding.
  static constexpr int64_t kMaxConstantElements = 256;

  static FrameValue Of(Tensor tensor, bool is_constant = false);

  TensorType type;
  DType declared;                // Its dtype without force_fp16.
  std::optional<Tensor> tensor;  // Absent only for an input of which just the type is known.
  bool is_constant = false;      // If so, it is on the host, and plans depend on its contents.
  std::optional<int> mapped_axis;
};

// For a condition or a trip count.
absl::Status CheckSoleElement(std::string_view name, const TensorType& type, DType dtype);

struct Frame {
  bool is_at_start() const { return position == 0 && answers.empty(); }

  // Writes all that the next stage depends on, if it reads just these values.
  void WriteKey(std::span<const int> reads, KeyWriter& writer) const;

  int position = 0;  // Of the next call in the schedule.
  // If that call has been suspended, what it has learnt of values so far, in order of asking.
  std::vector<Tensor> answers;
  // By their numbers in the schedule. Those beyond them are work that the suspended call has done.
  absl::flat_hash_map<int, FrameValue> values;
  std::optional<int64_t> slice_count;  // Under a vmap.
};

// How a stage's plan meets the frame.
struct Boundary {
  enum class Exit {
    kDone,          // The arguments are the network's outputs.
    kShapeRequest,  // The one argument is the value that the call at `position` needs.
    kLoop,          // The engine does that call. They are its inputs, but for growing ones.
  };

  struct Export {
    int value;
    DType declared;
    std::optional<Tensor> constant;  // If there is none, it is the plan's next output.
    bool is_mapped = false;
  };

  std::vector<int> reads;   // The frame's values that it depends on.
  std::vector<int> inputs;  // Those that are the plan's inputs.
  Exit exit = Exit::kDone;
  int position = 0;
  size_t argument_count = 0;  // The plan's first outputs.
  std::vector<Export> exports;
  // Values that later stages lower again, and the operands that the frame keeps for that.
  std::vector<int> recomputed, pinned;
  // For a shape request: the call's earlier answers, and which of its inputs it asks for, if any.
  std::vector<Tensor> answers;
  std::optional<int> requested;
};

struct Stage : Plan {
  bool is_last() const { return boundary.exit == Boundary::Exit::kDone; }

  Boundary boundary;
};

}  // namespace opserve
