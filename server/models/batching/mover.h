// Joins, splits, pads and cuts the tensors of requests, on the device where they are.
#pragma once

#include <span>

#include "kernels/engine/engine.h"
#include "server/models/batching/scheduler.h"

namespace opserve::serving {

// On the host it copies, so that it waits for no run. Elsewhere it runs an op. Its arguments
// outlive it.
class Mover {
 public:
  Mover(Engine& engine, Device& host, const RequestContext& request_context)
      : engine_(engine), host_(host), request_context_(request_context) {}

  // A tensor that keeps nothing else of the batch alive.
  absl::StatusOr<Tensor> Take(const OutputPart& part) const;
  // The elements of `parts` end to end, for a run on `device`. `type` has as many.
  absl::StatusOr<Tensor> Join(std::span<const Tensor> parts, TensorType type, Device& device) const;
  // `x` followed on `axis` by copies of the host's scalar `fill`, up to `size`.
  absl::StatusOr<Tensor> Pad(const Tensor& x, int axis, int64_t size, const Tensor& fill) const;
  // The first elements on each axis.
  absl::StatusOr<Tensor> Cut(const OutputPart& part, const Dims& shape) const;

 private:
  absl::StatusOr<Tensor> RunOn(const Device& device, const std::string& op, const Attrs& attrs,
                               std::vector<Tensor> inputs) const;
  absl::StatusOr<Tensor> Slice(const Tensor& x, const Dims& begin, const Dims& size) const;

  Engine& engine_;
  Device& host_;
  const RequestContext& request_context_;
};

}  // namespace opserve::serving
