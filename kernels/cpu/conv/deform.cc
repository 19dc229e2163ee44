// Deformable convolution. Tensors are channels-last, so that a sample's four corners and their
// weights are worked out once and then blend whole vectors of channels. The samples of a few dozen
// output pixels are multiplied by the weights at once, so no full column matrix ever exists.
#include <cmath>

#include "kernels/cpu/activation_pass.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/conv/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/deform.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// A register tile is kTilePixels output pixels by kTileVectors vectors of output channels.
constexpr int kTilePixels = 6;
constexpr int kTileVectors = 2;
// A strip is the output pixels that are sampled together, in one image.
constexpr int kStripPixels = 8 * kTilePixels;

template <typename T>
class DeformKernel final : public Kernel {
 public:
  DeformKernel(const KernelRequest& request, const prim::DeformConv& conv, ThreadPool& pool)
      : Kernel(SpecFor(request, conv, pool)),
        g_(request, conv.window, conv.groups),
        channels_(request.inputs[0].dim(1)),
        offset_groups_(conv.offset_groups),
        pitch_(SamplePitch(request, conv)),
        epilogue_(conv.epilogue),
        zeros_(channels_),
        pool_(pool) {}

  absl::Status Run(const KernelArgs& args, Stream& /*stream*/) const override {
    const int64_t strips = CeilDiv(g_.out_pixels(), kStripPixels);
    const double cost =
        0.2 * kStripPixels * static_cast<double>(pitch_ * (g_.out_channels + 16)) / kLanes<D>;
    pool_.ParallelFor(g_.batch * strips, cost, [&](int64_t begin, int64_t end, int worker) {
      T* const samples = reinterpret_cast<T*>(args.scratch) + worker * pitch_ * kStripPixels;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = i % strips * kStripPixels;
        const Strip strip{i / strips, first,
                          std::min<int64_t>(kStripPixels, g_.out_pixels() - first)};
        SampleStrip(args, strip, samples);
        MultiplyStrip(args, strip, samples);
      }
    });
    return absl::OkStatus();
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr DType kDType = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;
  static constexpr int kTileChannels = kTileVectors * kLanes<D>;

  struct Strip {
    int64_t image, first_pixel, pixels;
  };

  // A corner outside the image reads zeros: a weight of 0 would let an infinity through as NaN.
  struct Corners {
    const T* pixels[4];
    T weights[4];
  };

  // The samples of one output pixel are [tap][channel], with room for a last vector to overhang.
  static int64_t SamplePitch(const KernelRequest& request, const prim::DeformConv& conv) {
    return RoundUp(Product(conv.window.size) * request.inputs[0].dim(1), kLanes<D>) + kLanes<D>;
  }

  static KernelSpec SpecFor(const KernelRequest& request, const prim::DeformConv& conv,
                            const ThreadPool& pool) {
    KernelSpec spec = KernelSpec::RowMajor(
        fmt::format("deformable {}", fmt::join(conv.window.size, "x")), request);
    for (InputSpec& input : spec.inputs) input.layout.dtype = kDType;
    spec.inputs[0].layout = Layout::ChannelsLast(spec.inputs[0].layout);
    spec.inputs[1] =
        BlockedWeights(request.inputs[1], ConvGeometry(request, conv.window, conv.groups),
                       FilterOrder::kTapChannel, kTileChannels);
    spec.output = Layout::ChannelsLast(request.output.WithDType(kDType));
    if (conv.epilogue.residual) spec.inputs.back().layout = spec.output;
    spec.scratch_bytes =
        SamplePitch(request, conv) * kStripPixels * ByteSize(kDType) * pool.thread_count();
    return spec;
  }

  HWY_INLINE Corners Locate(const T* image, double y, double x, T mask) const {
    const int64_t height = g_.height.in, width = g_.width.in;
    const T* const zeros = zeros_.data();
    // Before any conversion to an integer, and false for NaN.
    if (!(y > -1 && y < static_cast<double>(height) && x > -1 && x < static_cast<double>(width))) {
      return {{zeros, zeros, zeros, zeros}, {mask, 0, 0, 0}};
    }
    const double top = std::floor(y), left = std::floor(x);
    const auto row = static_cast<int64_t>(top), column = static_cast<int64_t>(left);
    const auto pixel = [&](int64_t r, int64_t c, bool is_inside) {
      return is_inside ? image + (r * width + c) * channels_ : zeros;
    };
    const bool has_top = row >= 0, has_bottom = row + 1 < height;
    const bool has_left = column >= 0, has_right = column + 1 < width;
    const T down = static_cast<T>(y - top), across = static_cast<T>(x - left);
    const T upper = mask * static_cast<T>(1 - (y - top)), lower = mask * down;
    const T back = static_cast<T>(1 - (x - left));
    return {{pixel(row, column, has_top && has_left), pixel(row, column + 1, has_top && has_right),
             pixel(row + 1, column, has_bottom && has_left),
             pixel(row + 1, column + 1, has_bottom && has_right)},
            {upper * back, upper * across, lower * back, lower * across}};
  }

  // Writes whole vectors. What overhangs is overwritten by the samples that come next.
  static HWY_INLINE void Blend(const Corners& corners, int64_t channels, T* to) {
    const D d;
    V weights[4];
    const T* pixels[4];
    OPSERVE_UNROLL
    for (int i = 0; i < 4; ++i) {
      weights[i] = hn::Set(d, corners.weights[i]);
      pixels[i] = corners.pixels[i];
    }
    const auto blend = [&](int64_t channel, auto load) HWY_ATTR {
      V sum = hn::Mul(weights[0], load(pixels[0] + channel));
      OPSERVE_UNROLL
      for (int i = 1; i < 4; ++i) sum = hn::MulAdd(weights[i], load(pixels[i] + channel), sum);
      hn::StoreU(sum, d, to + channel);
    };
    int64_t channel = 0;
    for (; channel + kLanes<D> <= channels; channel += kLanes<D>) {
      blend(channel, [&](const T* from) HWY_ATTR { return hn::LoadU(d, from); });
    }
    if (channel == channels) return;
    blend(channel, [&](const T* from) HWY_ATTR { return hn::LoadN(d, from, channels - channel); });
  }

  HWY_NOINLINE void SampleStrip(const KernelArgs& args, const Strip& strip, T* samples) const {
    const int64_t taps = g_.taps(), channels = channels_ / offset_groups_;
    const int64_t part = offset_groups_ * taps * g_.out_pixels();  // A third of an image's offsets.
    const T* const image = args.input<T>(0) + strip.image * g_.in_pixels() * channels_;
    const T* const offsets = args.input<T>(2) + strip.image * 3 * part + strip.first_pixel;

    double tops[kStripPixels], lefts[kStripPixels];
    for (int64_t i = 0; i < strip.pixels; ++i) {
      tops[i] = static_cast<double>(g_.height.origin((strip.first_pixel + i) / g_.width.out));
      lefts[i] = static_cast<double>(g_.width.origin((strip.first_pixel + i) % g_.width.out));
    }
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t tap_row = tap / g_.width.taps, tap_column = tap % g_.width.taps;
      const auto down = static_cast<double>(tap_row * g_.height.dilation);
      const auto across = static_cast<double>(tap_column * g_.width.dilation);
      for (int64_t group = 0; group < offset_groups_; ++group) {
        const T* const shifts = offsets + (group * taps + tap) * g_.out_pixels();
        // In two loops, so that the loads of one sample need not wait for the next one's corners.
        Corners corners[kStripPixels];
        for (int64_t i = 0; i < strip.pixels; ++i) {
          corners[i] = Locate(image + group * channels, tops[i] + down + shifts[part + i],
                              lefts[i] + across + shifts[i], shifts[2 * part + i]);
        }
        T* const to = samples + tap * channels_ + group * channels;
        for (int64_t i = 0; i < strip.pixels; ++i) Blend(corners[i], channels, to + i * pitch_);
      }
    }
    // The spare rows of a last tile.
    std::fill(samples + strip.pixels * pitch_,
              samples + RoundUp(strip.pixels, kTilePixels) * pitch_, T{0});
  }

  HWY_NOINLINE void MultiplyStrip(const KernelArgs& args, const Strip& strip,
                                  const T* samples) const {
    const ConvOutput<T> output(kDType, epilogue_, args);
    const T* const bias = reinterpret_cast<const T*>(EpilogueArgs(epilogue_, args).bias);
    const int64_t all_out_channels = g_.groups * g_.out_channels;
    const T* weights = args.input<T>(1);
    for (int64_t group = 0; group < g_.groups; ++group) {
      for (int64_t first = 0; first < g_.out_channels; first += kTileChannels) {
        const int64_t channel = group * g_.out_channels + first;
        const int64_t count = std::min<int64_t>(kTileChannels, g_.out_channels - first);
        T tile_bias[kTileChannels] = {};
        if (bias != nullptr) std::copy_n(bias + channel, count, tile_bias);

        for (int64_t pixel = 0; pixel < strip.pixels; pixel += kTilePixels) {
          V sums[kTileVectors][kTilePixels];
          MultiplyTile(samples + pixel * pitch_ + group * g_.in_channels, weights, tile_bias, sums);
          const int64_t place =
              (strip.image * g_.out_pixels() + strip.first_pixel + pixel) * all_out_channels +
              channel;
          OPSERVE_UNROLL
          for (int v = 0; v < kTileVectors; ++v) {
            if (v * kLanes<D> >= count) break;
            output.Write(sums[v], strip.pixels - pixel, std::min(kLanes<D>, count - v * kLanes<D>),
                         [&](int i) { return place + i * all_out_channels + v * kLanes<D>; });
          }
        }
        weights += g_.taps() * g_.in_channels * kTileChannels;
      }
    }
  }

  HWY_INLINE void MultiplyTile(const T* samples, const T* weights, const T* bias,
                               V (&sums)[kTileVectors][kTilePixels]) const {
    const D d;
    OPSERVE_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      OPSERVE_UNROLL
      for (V& sum : sums[v]) sum = hn::Zero(d);
    }
    // With one group, the samples of all taps are a single run.
    const int64_t runs = g_.groups == 1 ? 1 : g_.taps();
    const int64_t length = g_.groups == 1 ? g_.taps() * channels_ : g_.in_channels;
    for (int64_t run = 0; run < runs; ++run, samples += channels_) {
      for (int64_t k = 0; k < length; ++k, weights += kTileChannels) {
        V w[kTileVectors];
        OPSERVE_UNROLL
        for (int v = 0; v < kTileVectors; ++v) w[v] = hn::LoadU(d, weights + v * kLanes<D>);
        OPSERVE_UNROLL
        for (int i = 0; i < kTilePixels; ++i) {
          const V sample = hn::Set(d, samples[i * pitch_ + k]);
          OPSERVE_UNROLL
          for (int v = 0; v < kTileVectors; ++v) sums[v][i] = hn::MulAdd(sample, w[v], sums[v][i]);
        }
      }
    }
    OPSERVE_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      OPSERVE_UNROLL
      for (V& sum : sums[v]) sum = hn::Add(sum, hn::LoadU(d, bias + v * kLanes<D>));
    }
  }

  const ConvGeometry g_;
  const int64_t channels_;  // Of the input, in all groups.
  const int64_t offset_groups_;
  const int64_t pitch_;
  const Epilogue epilogue_;
  const std::vector<T> zeros_;
  ThreadPool& pool_;
};

std::unique_ptr<Kernel> MakeDeformKernel(const KernelRequest& request, ThreadPool& pool) {
  const auto& conv = std::get<prim::DeformConv>(request.primitive);
  if (request.output.dtype == DType::kFloat64) {
    return std::make_unique<DeformKernel<double>>(request, conv, pool);
  }
  return std::make_unique<DeformKernel<float>>(request, conv, pool);
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeDeformKernel);

KernelOr PrepareDeformConv(const KernelRequest& request, ThreadPool& pool) {
  return WithActivationPass(HWY_DYNAMIC_DISPATCH(MakeDeformKernel)(request, pool),
                            *EpilogueOf(request.primitive), Fuses::kSimple, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
