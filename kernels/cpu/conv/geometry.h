// The sizes of a convolution, in the one form that all its kernels read.
#pragma once

#include "kernels/backend/backend.h"

namespace opserve::cpu {

// Output cell `o` reads, through tap `t`, input cell `o * stride + t * dilation - pad`. A stride or
// a dilation that has no effect is 1.
struct ConvAxis {
  int64_t in = 1, out = 1, taps = 1, stride = 1, dilation = 1, pad = 0;

  // The input cell under the first tap.
  int64_t origin(int64_t output) const { return output * stride - pad; }
  bool contains(int64_t cell) const { return cell >= 0 && cell < in; }
  // Whether each output reads only the cell in its own place.
  bool is_pointwise() const { return taps == 1 && stride == 1 && pad == 0 && in == out; }
};

struct ConvGeometry {
  ConvGeometry(const KernelRequest& request, const Window& window, int64_t groups);

  int64_t batch, groups;
  int64_t in_channels, out_channels;  // Of one group.
  ConvAxis depth, height, width;      // A 2-D convolution has a depth of 1.

  int64_t taps() const { return depth.taps * height.taps * width.taps; }
  int64_t in_cells() const { return depth.in * height.in * width.in; }
  int64_t out_cells() const { return depth.out * height.out * width.out; }
  bool is_depthwise() const { return in_channels == 1 && groups > 1; }
};

// Where the operands of an epilogue are among a kernel's inputs: they come last.
struct EpilogueArgs {
  EpilogueArgs(const Epilogue& epilogue, const KernelArgs& args);

  const std::byte* bias = nullptr;
  const std::byte* residual = nullptr;
};

}  // namespace opserve::cpu
