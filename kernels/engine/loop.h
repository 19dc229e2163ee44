// The state of one onnx.Loop while it runs.
#pragma once

#include <span>
#include <vector>

#include "kernels/core/tensor.h"

namespace opserve {

// The values that a body gives for one scan output, stacked in one block of host memory.
class ScanOutput {
 public:
  absl::Status Append(const Tensor& value, Device& host);
  // After at least one value.
  absl::StatusOr<Tensor> Finish(Device& host) const;

 private:
  absl::StatusOr<std::shared_ptr<Buffer>> CopyInto(int64_t bytes, Device& host) const;

  TensorType type_;
  int64_t count_ = 0;
  std::shared_ptr<Buffer> block_;
};

class Loop {
 public:
  // From the node's inputs: the trip count, the condition and the carried values. `host` is charged
  // for the scan outputs.
  static absl::StatusOr<Loop> Begin(std::vector<Tensor> inputs, size_t output_count, Device& host);

  int64_t iteration() const { return iteration_; }
  bool goes_on() const { return condition_ && iteration_ < trip_count_; }
  size_t scan_count() const { return scans_.size(); }

  // The iteration number, the condition and the carried values.
  absl::StatusOr<std::vector<Tensor>> BodyInputs() const;
  absl::Status TakeBodyOutputs(std::vector<Tensor> outputs);

  // The node's outputs. If the body has never run, `scan_types` are those of its scan outputs.
  absl::StatusOr<std::vector<Tensor>> Finish(std::span<const TensorType> scan_types) &&;

 private:
  explicit Loop(Device& host) : host_(&host) {}

  Device* host_;
  int64_t iteration_ = 0, trip_count_ = INT64_MAX;
  bool condition_ = true;
  std::vector<Tensor> carried_;
  std::vector<ScanOutput> scans_;
};

}  // namespace opserve
