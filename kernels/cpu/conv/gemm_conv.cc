#include "kernels/cpu/conv/gemm_conv.h"

#include <algorithm>

#include "kernels/cpu/matmul/integer_gemm.h"
#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

// The fraction of an axis's taps that fall inside the input.
double ShareInside(const ConvAxis& axis) {
  double inside = 0;
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const auto outputs_before = [&](int64_t pixel) {
      const int64_t distance = std::max<int64_t>(pixel - axis.origin(0) - tap * axis.dilation, 0);
      return std::min(CeilDiv(distance, axis.stride), axis.out);
    };
    inside += outputs_before(axis.in) - outputs_before(0);
  }
  return inside / axis.taps / axis.out;
}

bool IsPointwise(const ConvGeometry& g) {
  return g.depth.is_pointwise() && g.height.is_pointwise() && g.width.is_pointwise();
}

GemmShape ShapeOf(const ConvGeometry& g) {
  return {1, g.batch * g.out_pixels(), g.out_channels, g.taps() * g.in_channels};
}

RightMatrix FiltersOf(const KernelRequest& request, const ConvGeometry& g) {
  return {request.inputs[1].dtype, g.taps(),       1,
          g.in_channels,           g.out_channels, {g.taps(), ShapeOf(g).depth}};
}

// Writes out part of the windows of some output pixels. A window is [plane][row][column][channel],
// and is copied in runs that are neighbours in the input too.
template <typename T>
void CopyWindows(const ConvGeometry& g, const T* x, Range pixels, Range depth, T* spare,
                 int64_t pitch) {
  const int64_t channels = g.in_channels, line_size = g.width.in * channels;
  const int64_t run_taps = g.width.dilation == 1 ? g.width.taps : 1, run_size = run_taps * channels;
  for (int64_t k = depth.first; k < depth.end();) {
    const int64_t skipped = k % run_size, count = std::min(run_size - skipped, depth.end() - k);
    const int64_t tap = k / run_size * run_taps, tap_line = tap / g.width.taps;
    const int64_t plane_shift = tap_line / g.height.taps * g.depth.dilation;
    const int64_t row_shift = tap_line % g.height.taps * g.height.dilation;
    const int64_t shift = tap % g.width.taps * g.width.dilation * channels + skipped;

    T* to = spare + (k - depth.first);
    for (int64_t pixel = pixels.first; pixel < pixels.end();) {
      const int64_t line = pixel / g.width.out, out_plane = line / g.height.out;
      const int64_t row = g.height.origin(line % g.height.out) + row_shift;
      const int64_t plane = g.depth.origin(out_plane % g.depth.out) + plane_shift;
      const bool is_inside = g.depth.contains(plane) && g.height.contains(row);
      const int64_t in_line = (out_plane / g.depth.out * g.depth.in + plane) * g.height.in + row;
      const int64_t end = std::min(pixels.end(), (line + 1) * g.width.out);
      for (; pixel < end; ++pixel, to += pitch) {
        const int64_t start = g.width.origin(pixel - line * g.width.out) * channels + shift;
        const int64_t first = std::max<int64_t>(-start, 0);
        const int64_t last = is_inside ? std::min(line_size - start, count) : 0;
        if (last - first < count) std::fill_n(to, count, T{0});
        if (last > first)
          std::copy_n(x + in_line * line_size + start + first, last - first, to + first);
      }
    }
    k += count;
  }
}

// The same part in place, where the pixels are of one line, and it is one run inside the input.
std::optional<Rows> WindowsInPlace(const ConvGeometry& g, const float* x, Range pixels,
                                   Range depth) {
  const int64_t channels = g.in_channels, pitch = g.width.stride * channels;
  const int64_t first_tap = depth.first / channels, last_tap = (depth.end() - 1) / channels;
  const int64_t line = pixels.first / g.width.out, column = pixels.first % g.width.out;
  const int64_t start = g.width.origin(column) + first_tap * g.width.dilation;
  const int64_t last = g.width.origin(column + pixels.count - 1) + last_tap * g.width.dilation;
  if (!g.depth.is_pointwise() || !g.height.is_pointwise() || IsAwkwardPitch(pitch) ||
      (g.width.dilation > 1 && first_tap != last_tap) || column + pixels.count > g.width.out ||
      start < 0 || last >= g.width.in) {
    return std::nullopt;
  }
  return Rows{x + (line * g.width.in + start) * channels + depth.first % channels, pitch};
}

}  // namespace

KernelOr PrepareGemmConv(const KernelRequest& request, const ConvGeometry& geometry,
                         ThreadPool& pool) {
  ConvGeometry g = geometry;
  if (g.groups != 1 || request.output.dtype == DType::kFloat64) {
    return Decline("the GEMM takes one group, with float32 sums");
  }
  if (ShareInside(g.depth) * ShareInside(g.height) * ShareInside(g.width) < 0.75) {
    return Decline("too many of the taps are in padding");
  }
  const auto& conv = std::get<prim::Conv>(request.primitive);
  KernelSpec spec = ChannelsLastSpec(fmt::format("product {}", fmt::join(conv.window.size, "x")),
                                     request, DType::kFloat32);
  const PanelFormat format =
      request.is_constant[1] ? ChoosePanelFormat(request, g.in_channels) : PanelFormat::kFloat32;
  UsePanels(format, FiltersOf(request, g), spec);
  if (format == PanelFormat::kPairs) g.in_channels /= 2;

  const bool is_pointwise = IsPointwise(g);
  const auto left = [=, pixels = MatrixReader({g.in_channels, 1})](
                        const KernelArgs& args, int64_t, Range rows, Range depth, float* spare) {
    const float* const x = args.input<float>(0);
    if (is_pointwise) return pixels.Left(x, rows, depth, g.out_channels, spare);
    if (const std::optional<Rows> found = WindowsInPlace(g, x, rows, depth)) return *found;
    CopyWindows(g, x, rows, depth, spare, kSparePitch);
    return Rows{spare, kSparePitch};
  };
  return MakeGemmKernel(std::move(spec), ShapeOf(g), {.left = left, .format = format},
                        conv.epilogue, pool);
}

KernelOr PrepareIntegerConv(const KernelRequest& request, ThreadPool& pool, const Tail* tail) {
  const auto& conv = std::get<prim::Conv>(request.primitive);
  const ConvGeometry g(request, conv.window, conv.groups);
  const GemmShape shape = ShapeOf(g);
  if (g.groups != 1 || shape.depth > INT32_MAX / (UINT8_MAX * UINT8_MAX)) {
    return Decline("the integer GEMM takes one group, and does not saturate");
  }
  KernelSpec spec = KernelSpec::RowMajor(
      fmt::format("integer product {}", fmt::join(conv.window.size, "x")), request);
  spec.inputs[0].layout = Layout::ChannelsLast(request.inputs[0]);
  spec.output = Layout::ChannelsLast(request.output);
  LeftBytes left;
  if (!IsPointwise(g)) {
    left = [g, depth = shape.depth](const KernelArgs& args, Range rows, uint8_t* to,
                                    int64_t pitch) {
      CopyWindows(g, args.input<uint8_t>(0), rows, {0, depth}, to, pitch);
    };
  }
  return MakeIntegerGemmKernel(std::move(spec), shape.rows, std::move(left), FiltersOf(request, g),
                               tail, pool);
}

}  // namespace opserve::cpu
