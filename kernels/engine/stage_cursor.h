// Takes a run from each of its stages to the next: keeps the frame, and turns the loops.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <vector>

#include "kernels/compiler/network.h"
#include "kernels/compiler/stage.h"
#include "kernels/engine/loop.h"

namespace opserve {

class StageCursor {
 public:
  using GetStage = absl::FunctionRef<absl::StatusOr<std::shared_ptr<const Stage>>(const Frame&)>;

  // `get_stage` finds or compiles the stage that starts where a frame is, and outlives the cursor.
  StageCursor(const Network& network, Frame frame, Device& host, int64_t max_iterations,
              GetStage get_stage)
      : network_(network),
        frame_(std::move(frame)),
        host_(host),
        max_iterations_(max_iterations),
        get_stage_(get_stage) {}

  const Frame& frame() const { return frame_; }
  bool is_in_loop() const { return !loops_.empty(); }

  std::vector<Tensor> InputsOf(const Stage& stage) const;

  // After a stage that is not the last. `inputs` are as its run has left them, on its device.
  absl::Status Advance(const Stage& stage, std::vector<Tensor> inputs, std::vector<Tensor> outputs);

 private:
  void UpdateFrame(const Boundary& boundary, std::span<Tensor> exported);
  absl::Status Answer(const Boundary& boundary, const Tensor& requested);
  absl::Status TurnLoop(int position, std::vector<Tensor> arguments);
  absl::Status EnterBody(int begin);
  absl::StatusOr<Types> ScanTypesOfUnrunBody(int begin);

  const Network& network_;
  Frame frame_;
  Device& host_;
  const int64_t max_iterations_;
  const GetStage get_stage_;
  std::vector<int> suspended_work_;  // The numbers in the frame that the suspended call has added.
  std::vector<Loop> loops_;          // The innermost last.
  int64_t iterations_ = 0;
};

}  // namespace opserve
