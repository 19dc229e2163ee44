// One call of Engine::Run, through all its stages.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/engine/engine.h"
#include "kernels/engine/key_maker.h"
#include "kernels/engine/stage_cursor.h"

namespace opserve {

Types TypesOf(std::span<const Tensor> tensors);

class Engine::Runner {
 public:
  Runner(Engine& engine, const Network& network, RunControl control, const Instrument& instrument,
         CompiledPlan compiled);

  absl::StatusOr<std::shared_ptr<const Stage>> FirstStage(std::span<const TensorType> inputs,
                                                          const RunOptions& options);
  absl::StatusOr<RunResult> Run(std::vector<Tensor> inputs, const RunOptions& options) &&;
  // For the network of an eager call.
  absl::StatusOr<Inferred> Infer(InputContents contents);

  const CompiledPlan& compiled() const { return result_.compiled; }

 private:
  using Tensors = std::vector<Tensor>;

  // All that plans depend on but the frame.
  std::string KeyOf(const RunOptions& options) const;
  std::string FirstKeyOf(std::span<const TensorType> inputs, const RunOptions& options) const;
  // `conditions` are those of the branches at which the present run's first stages have ended. A
  // decoder that is merged from two graphs starts with one, and the next run is likely to repeat
  // it.
  void CompileAhead(std::span<const TensorType> inputs, const RunOptions& options,
                    Tensors conditions);
  absl::Status CompileThrough(std::span<const TensorType> inputs, const RunOptions& options,
                              const Tensors& conditions);
  bool EndsAtBranch(const Stage& stage) const;
  absl::StatusOr<Stage> CompileStage(const Frame& frame, const RunOptions& options);
  absl::StatusOr<std::shared_ptr<const Stage>> LaterStage(const Frame& frame,
                                                          const RunOptions& options);

  absl::StatusOr<Tensors> RunSlices(Tensors inputs, const RunOptions& options);
  absl::StatusOr<Tensors> RunStages(Tensors inputs, const RunOptions& options);
  // These leave the inputs on the stage's device.
  absl::StatusOr<Tensors> RunStage(const std::shared_ptr<const Stage>& stage, Tensors& inputs);
  absl::StatusOr<Tensors> Execute(const Stage& stage, Tensors& inputs);
  // Lists the stage in the result, and adds the times of its steps to those of its earlier runs.
  void Record(const std::shared_ptr<const Stage>& stage);

  Engine& engine_;
  const Network& network_;
  RunControl control_;
  const Instrument& instrument_;
  KeyMaker keys_{network_, engine_.reference().device()};
  RunResult result_;
  double between_stages_ms_ = 0;  // Finding or compiling later stages.
  IterationBudget iterations_{kMaxIterations};
  std::vector<double>* const step_times_;  // The caller's, if it wants them.
  std::vector<double> stage_times_;
  absl::flat_hash_map<const Stage*, std::vector<double>> times_;  // Of the stages that are listed.
};

}  // namespace opserve
