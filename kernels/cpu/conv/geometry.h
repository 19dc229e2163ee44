// The sizes of a convolution, in the one form that all its kernels read.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/cpu/epilogue_args.h"

namespace opserve::cpu {

// Output pixel `o` reads, through tap `t`, input pixel `o * stride + t * dilation - pad`. A stride
// or a dilation that has no effect is 1.
struct ConvAxis {
  int64_t in = 1, out = 1, taps = 1, stride = 1, dilation = 1, pad = 0;

  // The input pixel under the first tap.
  int64_t origin(int64_t output) const { return output * stride - pad; }
  bool contains(int64_t pixel) const { return pixel >= 0 && pixel < in; }
  bool is_padded() const { return pad > 0 || origin(out - 1) + (taps - 1) * dilation >= in; }
  bool suits_winograd() const { return taps == 3 && stride == 1 && dilation == 1; }
  // Whether each output reads only the pixel in its own place.
  bool is_pointwise() const { return taps == 1 && stride == 1 && pad == 0 && in == out; }
};

struct ConvGeometry {
  ConvGeometry(const KernelRequest& request, const Window& window, int64_t groups);

  int64_t batch, groups;
  int64_t in_channels, out_channels;  // Of one group.
  ConvAxis depth, height, width;      // A 2-D convolution has a depth of 1.

  int64_t taps() const { return depth.taps * height.taps * width.taps; }
  int64_t in_pixels() const { return depth.in * height.in * width.in; }
  int64_t out_pixels() const { return depth.out * height.out * width.out; }
  double multiplies_per_image() const {
    return static_cast<double>(groups * out_channels * out_pixels()) * in_channels * taps();
  }
  bool is_depthwise() const { return in_channels == 1 && groups > 1; }
};

// One digit of an odometer. Says whether it started again, so that the next digit must step too.
inline bool StepAndWrap(int64_t& counter, int64_t step, int64_t limit) {
  counter = counter + step < limit ? counter + step : 0;
  return counter == 0;
}

// Weights that are not constant are transformed in each run, which only a large call repays.
inline bool MayUseWinograd(const KernelRequest& request, bool repays_packing = false) {
  return request.allow_winograd && (request.is_constant[1] || repays_packing) &&
         request.output.dtype != DType::kFloat64;
}

// For a kernel that takes everything as `dtype`, with the images channels-last.
KernelSpec ChannelsLastSpec(std::string name, const KernelRequest& request, DType dtype);

}  // namespace opserve::cpu
