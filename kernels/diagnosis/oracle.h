// The reference back end, for work on single primitives.
#pragma once

#include <span>
#include <vector>

#include "kernels/backend/backend.h"
#include "kernels/ir/builder.h"

namespace opserve::diagnosis {

// It works on the caller's thread, and takes no slot. Tensors are on the host.
class Oracle {
 public:
  explicit Oracle(const Backend& reference) : reference_(reference) {}

  Device& host() const { return reference_.device(); }

  // For a graph whose leaves are all constants.
  absl::StatusOr<std::vector<Tensor>> Evaluate(const Graph& graph, Values values) const;
  absl::StatusOr<Tensor> Evaluate(const Builder& builder, Value value) const;

  // Such a graph, whose outputs are the results of `primitive`. A composite becomes its body.
  Graph GraphOf(const Primitive& primitive, std::span<const Tensor> inputs, Types results) const;

  // Copies a kernel's argument from or to the memory of a device that is idle.
  absl::StatusOr<Tensor> Read(Device& device, const std::byte* address, const Layout& layout) const;
  absl::Status Write(const Tensor& tensor, Device& device, std::byte* address,
                     const Layout& dense) const;

 private:
  // The result holds the bytes of the dense layout `to`, whatever its strides.
  absl::StatusOr<Tensor> Rearrange(const std::byte* source, const Layout& from,
                                   const Layout& to) const;

  const Backend& reference_;
};

}  // namespace opserve::diagnosis
