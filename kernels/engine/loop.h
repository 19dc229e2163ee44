// The state of one onnx.Loop while it runs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/core/tensor.h"

namespace opserve {

class Loop {
 public:
  // From the node's inputs: the trip count, the condition and the carried values. `host` is charged
  // for the scan outputs.
  static absl::StatusOr<Loop> Begin(std::vector<Tensor> inputs, size_t output_count, Device& host);

  int64_t iteration() const { return iteration_; }
  // The most that may follow the present one.
  int64_t iterations_left() const { return trip_count_ - iteration_ - 1; }
  bool goes_on() const { return condition_ && iteration_ < trip_count_; }
  size_t scan_count() const { return scans_.size(); }

  // The iteration number, the condition and the carried values.
  absl::StatusOr<std::vector<Tensor>> BodyInputs() const;
  absl::Status TakeBodyOutputs(std::vector<Tensor> outputs);

  // The node's outputs. If the body has never run, `scan_types` are those of its scan outputs.
  // They may come from AppendRows.
  absl::StatusOr<std::vector<Tensor>> Finish(std::span<const TensorType> scan_types) &&;

 private:
  explicit Loop(Device& host) : host_(&host) {}

  absl::Status Stack(const Tensor& value, std::optional<Tensor>& scan) const;

  Device* host_;
  int64_t iteration_ = 0, trip_count_ = INT64_MAX;
  bool condition_ = true;
  std::vector<Tensor> carried_;
  std::vector<std::optional<Tensor>> scans_;  // Stacked so far.
};

}  // namespace opserve
