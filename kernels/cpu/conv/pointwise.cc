#include "kernels/cpu/conv/pointwise.h"

#include <algorithm>

#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

// With fewer pixels than this, the last panel's idle lanes would cost more than a copy.
constexpr int64_t kMinPixels = 48;

bool ReadsOnePixelInside(const ConvAxis& axis) {
  return axis.taps == 1 && axis.pad == 0 && axis.contains(axis.origin(axis.out - 1));
}

// Fills panels with the pixels of an image that the outputs read.
class PixelReader {
 public:
  explicit PixelReader(const ConvGeometry& geometry)
      : g_(geometry), run_(g_.in_pixels() == g_.out_pixels() ? g_.out_pixels() : g_.width.out) {}

  void Read(const float* image, Range channels, Range pixels, float* panel) const {
    if (pixels.count < panel_width_) std::fill_n(panel, channels.count * panel_width_, 0.0f);
    for (int64_t pixel = pixels.first; pixel < pixels.end();) {
      const int64_t count = std::min(pixels.end(), RoundUp(pixel + 1, run_)) - pixel;
      const float* const from = image + channels.first * g_.in_pixels() + InputPixelOf(pixel);
      copy_(reinterpret_cast<const std::byte*>(from), {g_.in_pixels(), g_.width.stride},
            reinterpret_cast<std::byte*>(panel + (pixel - pixels.first)), {panel_width_, 1},
            {channels.count, count});
      pixel += count;
    }
    // No hardware prefetcher follows so many channels at once.
    const int64_t ahead = 2 * panel_width_ * g_.width.stride;
    const float* const next = image + InputPixelOf(pixels.first) + ahead;
    for (int64_t channel = channels.first; channel < channels.end(); ++channel) {
      for (int64_t i = 0; i < ahead / 2; i += 16)
        __builtin_prefetch(next + channel * g_.in_pixels() + i);
    }
  }

 private:
  int64_t InputPixelOf(int64_t pixel) const {
    const int64_t line = pixel / g_.width.out;
    const int64_t in_line = g_.depth.origin(line / g_.height.out) * g_.height.in +
                            g_.height.origin(line % g_.height.out);
    return in_line * g_.width.in + g_.width.origin(pixel % g_.width.out);
  }

  ConvGeometry g_;
  int64_t run_;  // How many outputs in a row read evenly spaced pixels.
  TileCopy copy_ = TileCopyFor(sizeof(float));
  int64_t panel_width_ = PanelWidth();
};

absl::Status CheckSuits(const KernelRequest& request, const ConvGeometry& g) {
  if (!request.inputs[0].is_row_major() || request.output.dtype == DType::kFloat64 ||
      g.out_pixels() < kMinPixels ||
      !std::ranges::all_of(std::array{g.depth, g.height, g.width}, ReadsOnePixelInside)) {
    return Decline("it is no 1x1 convolution of a large row-major image with float32 sums");
  }
  // A later convolution may want channels-last, and the smaller side is the cheaper to convert.
  const bool adds_row_major =
      EpilogueOf(request.primitive)->residual && request.inputs.back().is_row_major();
  const bool saves_copies = request.is_last || adds_row_major ||
                            g.out_channels * g.out_pixels() < g.in_channels * g.in_pixels();
  return saves_copies ? absl::OkStatus() : Decline("staying row-major would save no copy");
}

}  // namespace

KernelOr PreparePointwiseConv(const KernelRequest& request, const ConvGeometry& geometry,
                              ThreadPool& pool) {
  const ConvGeometry& g = geometry;
  RETURN_IF_ERROR(CheckSuits(request, g));
  KernelSpec spec = KernelSpec::RowMajor("row-major product", request);
  for (InputSpec& input : spec.inputs) input.layout.dtype = DType::kFloat32;
  spec.output.dtype = DType::kFloat32;

  const GemmShape shape{g.batch * g.groups, g.out_channels, g.out_pixels(), g.in_channels};
  const auto first_filter = [g](int64_t matrix) { return matrix % g.groups * g.out_channels; };
  GemmOperands operands;
  operands.left = [=, filters = MatrixReader({g.in_channels, 1})](const KernelArgs& args,
                                                                  int64_t matrix, Range rows,
                                                                  Range depth, float* spare) {
    return filters.Left(args.input<float>(1) + first_filter(matrix) * shape.depth, rows, depth,
                        shape.columns, spare);
  };
  operands.right = [image_size = g.in_channels * g.in_pixels(), pixels = PixelReader(g)](
                       const KernelArgs& args, int64_t matrix, Range depth, Range columns,
                       float* panel) {
    pixels.Read(args.input<float>(0) + matrix * image_size, depth, columns, panel);
  };
  Epilogue epilogue = *EpilogueOf(request.primitive);
  if (std::exchange(epilogue.bias, false)) {
    operands.row_bias = [=](const KernelArgs& args, int64_t matrix) {
      return args.input<float>(2) + first_filter(matrix);
    };
  }
  return MakeGemmKernel(std::move(spec), shape, std::move(operands), epilogue, pool);
}

}  // namespace opserve::cpu
