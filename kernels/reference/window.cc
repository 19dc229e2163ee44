// Conv, DeformConv and Pool.

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/reference/kernels.h"

namespace opserve::reference {
namespace {

Dims Spatial(const TensorType& type) { return {type.shape.begin() + 2, type.shape.end()}; }

struct Tap {
  int64_t in_window, in_plane;  // Row-major offsets.
};

// The taps of output pixel `pixel` that land inside a plane of size `plane`.
std::vector<Tap> TapsOf(const Window& window, const Dims& plane, const Dims& pixel) {
  std::vector<Tap> taps = {{0, 0}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t start = pixel[axis] * window.stride[axis] - window.pad_before[axis];
    const int64_t step = window.dilation[axis];
    std::vector<Tap> longer;
    for (const Tap& tap : taps) {
      for (int64_t t = start < 0 ? CeilDiv(-start, step) : 0;
           t < window.size[axis] && start + t * step < plane[axis]; ++t) {
        longer.push_back(
            {tap.in_window * window.size[axis] + t, tap.in_plane * plane[axis] + start + t * step});
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

// The sizes that both convolutions need.
struct ConvSizes {
  ConvSizes(const KernelRequest& request, int64_t groups)
      : batch(request.output.dim(0)),
        in_channels(request.inputs[0].dim(1)),
        out_channels(request.output.dim(1)),
        in_per_group(in_channels / groups),
        out_per_group(out_channels / groups),
        in_plane(Spatial(request.inputs[0])),
        out_plane(Spatial(request.output)),
        in_pixels(Product(in_plane)),
        out_pixels(Product(out_plane)),
        taps(Product(Spatial(request.inputs[1]))) {}

  int64_t batch, in_channels, out_channels, in_per_group, out_per_group;
  Dims in_plane, out_plane;
  int64_t in_pixels, out_pixels, taps;
};

// For each filter, the taps at which it has a weight that is not finite.
std::vector<std::set<int64_t>> NonFiniteTaps(const ConvSizes& s, const double* weights) {
  std::vector<std::set<int64_t>> taps(s.out_channels);
  for (std::set<int64_t>& of_filter : taps) {
    for (int64_t i = 0; i < s.in_per_group * s.taps; ++i) {
      if (!std::isfinite(*weights++)) of_filter.insert(i % s.taps);
    }
  }
  return taps;
}

bool AnyMeetsPadding(const std::set<int64_t>& taps, const std::vector<Tap>& inside) {
  return std::ranges::any_of(taps, [&](int64_t tap) {
    return !std::ranges::binary_search(inside, tap, {}, &Tap::in_window);
  });
}

double Bilinear(const double* image, const Dims& size, double y, double x) {
  if (!(y > -1 && y < size[0] && x > -1 && x < size[1])) return 0;
  const auto top = static_cast<int64_t>(std::floor(y)), left = static_cast<int64_t>(std::floor(x));
  double sum = 0;
  for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + 2, size[0]); ++row) {
    for (int64_t col = std::max<int64_t>(left, 0); col < std::min(left + 2, size[1]); ++col) {
      sum += (1 - std::abs(y - row)) * (1 - std::abs(x - col)) * image[row * size[1] + col];
    }
  }
  return sum;
}

// What each tap of each input channel reads for one output pixel of image `n`: [C][kh][kw].
std::vector<double> DeformedSamples(const prim::DeformConv& conv, const ConvSizes& s,
                                    const KernelArgs& args, int64_t n, const Dims& pixel) {
  const Window& w = conv.window;
  std::vector<double> samples;
  for (int64_t c = 0; c < s.in_channels; ++c) {
    const double* image = args.input<double>(0) + (n * s.in_channels + c) * s.in_pixels;
    const int64_t group = c / (s.in_channels / conv.offset_groups);
    for (int64_t tap = 0; tap < s.taps; ++tap) {
      const auto offset = [&](int64_t part) {
        const int64_t channel = ((n * 3 + part) * conv.offset_groups + group) * s.taps + tap;
        return args.input<double>(2)[channel * s.out_pixels + pixel[0] * s.out_plane[1] + pixel[1]];
      };
      const int64_t y = pixel[0] * w.stride[0] - w.pad_before[0] + tap / w.size[1] * w.dilation[0];
      const int64_t x = pixel[1] * w.stride[1] - w.pad_before[1] + tap % w.size[1] * w.dilation[1];
      samples.push_back(offset(2) * Bilinear(image, s.in_plane, y + offset(1), x + offset(0)));
    }
  }
  return samples;
}

double DivisorOf(const prim::Pool& pool, const Dims& plane, const Dims& pixel, size_t real_pixels) {
  if (pool.pooling == prim::Pooling::kSumOverDivisor) return pool.divisor;
  if (pool.pooling == prim::Pooling::kAverage) return real_pixels;
  const Window& w = pool.window;
  double pixels = 1;
  for (int axis = 0; axis < w.rank(); ++axis) {
    const int64_t padded = w.pad_before[axis] + plane[axis] + w.pad_after[axis];
    pixels *= std::min(w.size[axis], padded - pixel[axis] * w.stride[axis]);
  }
  return pixels;
}

}  // namespace

std::unique_ptr<Kernel> Prepare(const prim::Conv& conv, const KernelRequest& request) {
  const ConvSizes s(request, conv.groups);
  const Finisher finish(request);
  return MakeKernel(Widened(request), [=](const KernelArgs& args, Stream&) {
    const std::vector<std::set<int64_t>> non_finite = NonFiniteTaps(s, args.input<double>(1));
    int64_t pixel_offset = 0;
    ForEachIndex<1>(s.out_plane, [&](const Dims& pixel) {
      const std::vector<Tap> taps = TapsOf(conv.window, s.in_plane, pixel);
      for (int64_t plane = 0; plane < s.batch * s.out_channels; ++plane) {
        const int64_t n = plane / s.out_channels, o = plane % s.out_channels;
        double sum = AnyMeetsPadding(non_finite[o], taps) ? NAN : 0;
        for (int64_t c = 0; c < s.in_per_group; ++c) {
          const int64_t channel = o / s.out_per_group * s.in_per_group + c;
          const double* x = args.input<double>(0) + (n * s.in_channels + channel) * s.in_pixels;
          const double* w = args.input<double>(1) + (o * s.in_per_group + c) * s.taps;
          for (const Tap& tap : taps) sum += x[tap.in_plane] * w[tap.in_window];
        }
        const int64_t offset = plane * s.out_pixels + pixel_offset;
        args.output_as<double>()[offset] = finish(sum, args, o, offset);
      }
      ++pixel_offset;
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::DeformConv& conv, const KernelRequest& request) {
  const ConvSizes s(request, conv.groups);
  const Finisher finish(request);
  return MakeKernel(Widened(request), [=](const KernelArgs& args, Stream&) {
    const int64_t terms = s.in_per_group * s.taps;
    ForEachIndex<1>({s.batch, s.out_plane[0], s.out_plane[1]}, [&](const Dims& at) {
      const std::vector<double> samples = DeformedSamples(conv, s, args, at[0], {at[1], at[2]});
      for (int64_t o = 0; o < s.out_channels; ++o) {
        double sum = 0;
        for (int64_t i = 0; i < terms; ++i) {
          sum += samples[o / s.out_per_group * terms + i] * args.input<double>(1)[o * terms + i];
        }
        const int64_t offset =
            (at[0] * s.out_channels + o) * s.out_pixels + at[1] * s.out_plane[1] + at[2];
        args.output_as<double>()[offset] = finish(sum, args, o, offset);
      }
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> Prepare(const prim::Pool& pool, const KernelRequest& request) {
  return MakeKernel(Widened(request), [=](const KernelArgs& args, Stream&) {
    const Dims in_plane = Spatial(request.inputs[0]), out_plane = Spatial(request.output);
    const int64_t in_pixels = Product(in_plane), out_pixels = Product(out_plane);
    const bool is_max = pool.pooling == prim::Pooling::kMax;
    double* y = args.output_as<double>();
    ForEachIndex<1>(out_plane, [&](const Dims& pixel) {
      const std::vector<Tap> taps = TapsOf(pool.window, in_plane, pixel);
      const double divisor = is_max ? 1 : DivisorOf(pool, in_plane, pixel, taps.size());
      for (int64_t plane = 0; plane < request.output.dim(0) * request.output.dim(1); ++plane) {
        double total = is_max ? -INFINITY : 0;
        for (const Tap& tap : taps) {
          const double x = args.input<double>(0)[plane * in_pixels + tap.in_plane];
          total = is_max && !std::isnan(x) ? std::max(total, x) : total + x;
        }
        y[plane * out_pixels] = total / divisor;
      }
      ++y;
    });
    return absl::OkStatus();
  });
}

}  // namespace opserve::reference
