// A tensor's type and strides.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "kernels/core/shape.h"

namespace opserve {

struct Layout : TensorType {
  // In elements, and never negative. 0 repeats an element. On an axis of size 1 it means nothing.
  Dims strides;

  static Layout RowMajor(TensorType type);
  // Dense, with axis 1 innermost.
  static Layout ChannelsLast(TensorType type);
  // Dense, with the axes in `order` from the outermost to the innermost.
  static Layout InOrder(TensorType type, const Dims& order);

  auto Fields() const { return std::tie(dtype, shape, strides); }
  bool is_row_major() const { return SameAs(RowMajor(*this)); }
  bool is_channels_last() const { return rank() >= 2 && SameAs(ChannelsLast(*this)); }
  // Whether the elements fill a block of memory, in whatever order.
  bool is_dense() const { return SameAs(InOrder(*this, AxisOrder())); }

  // The axes from the outermost to the innermost. Those of size 1 keep their places.
  Dims AxisOrder() const;

  // Whether the types are equal and every element is at the same offset.
  bool SameAs(const Layout& other) const;

  // The strides with which a tensor of this rank is read as one of a broadcast shape: 0 on every
  // axis of size 1.
  Dims BroadcastStrides() const;

  // The same memory under another shape, if strides can express that.
  std::optional<Layout> Reshaped(const Dims& new_shape) const;
};

// "float32[1,3,8,8]", followed by "channels-last" or the strides unless it is row-major.
std::string format_as(const Layout& layout);

// Nested loops that step through several tensors together, the outermost first.
struct LoopNest {
  Dims sizes;
  std::vector<Dims> strides;  // Per tensor, per loop.

  // The fewest loops that visit the same elements in the same order: loops of size 1 go, and
  // neighbours merge where every tensor allows. At least one loop is left.
  LoopNest Collapsed() const;
};

}  // namespace opserve
