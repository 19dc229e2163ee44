// Takes a run from each of its stages to the next: keeps the frame, and turns the loops.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <memory>
#include <vector>

#include "kernels/compiler/network.h"
#include "kernels/compiler/stage.h"
#include "kernels/engine/loop.h"

namespace opserve {

// For all the loops of a run, in all its slices.
struct IterationBudget {
  int64_t limit, used = 0;
};

class StageCursor {
 public:
  using GetStage = absl::FunctionRef<absl::StatusOr<std::shared_ptr<const Stage>>(const Frame&)>;

  // `get_stage` finds or compiles the stage that starts where a frame is, and outlives the cursor.
  StageCursor(const Network& network, Frame frame, Device& host, IterationBudget& iterations,
              GetStage get_stage)
      : network_(network),
        frame_(std::move(frame)),
        host_(host),
        iterations_(iterations),
        get_stage_(get_stage) {}

  const Frame& frame() const { return frame_; }
  bool is_in_loop() const { return !loops_.empty(); }

  // Of the loops that the next stage is in, the innermost last.
  std::vector<int64_t> IterationNumbers() const;
  void SetRunKeys(Tensor keys);
  std::vector<Tensor> InputsOf(const Stage& stage) const;

  // After a stage that is not the last. `inputs` are as its run has left them, on its device.
  absl::Status Advance(const Stage& stage, std::vector<Tensor> inputs, std::vector<Tensor> outputs);

 private:
  void UpdateFrame(const Boundary& boundary, std::span<Tensor> exported);
  absl::Status Answer(const Boundary& boundary, const Tensor& requested);
  absl::Status DoCall(int position, std::vector<Tensor> from_plan);
  absl::Status Append(const Call& call, std::span<const Tensor> arguments);
  absl::Status Pick(const Call& call, std::span<const Tensor> arguments);
  absl::Status Define(const Call& call, std::vector<Tensor> outputs);
  absl::Status TurnLoop(int position, std::vector<Tensor> arguments);
  absl::Status EnterBody(int begin);
  absl::StatusOr<Types> ScanTypesOfUnrunBody(int begin);

  const Network& network_;
  Frame frame_;
  Device& host_;
  IterationBudget& iterations_;
  const GetStage get_stage_;
  std::vector<int> suspended_work_;  // The numbers in the frame that the suspended call has added.
  absl::flat_hash_set<int> pinned_;
  std::vector<Loop> loops_;  // The innermost last.
};

}  // namespace opserve
