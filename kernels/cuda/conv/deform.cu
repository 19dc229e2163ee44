// A deformable convolution as a GEMM whose right operand is sampled on the way into shared
// memory. No matrix of samples is stored, and none is rounded to 16 bits.
#include "kernels/cuda/conv/kernels.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/matmul/finish.h"
#include "kernels/cuda/matmul/gemm_tile.h"

namespace opserve::cuda {
namespace {

// Rows are the filters of one group, columns the pixels of all images, and terms [tap][channel].
struct Indexing {
  Divisor pixel_tiles, filter_tiles, image_pixels, width;
  Divisor group_channels, taps_across, offset_group_channels;
  int group_filters;
  uint32_t pixels, terms;
};

// A position between `lower` and the next.
template <typename Real>
struct Between {
  bool inside;  // Whether it is less than one pixel from the image.
  int lower;
  Real fraction;
};

// The shift is split before it is added, so a large image costs the fraction no precision.
template <typename Real>
__device__ Between<Real> Shifted(const ConvAxis& axis, int output, int tap, Real shift) {
  // Also false for NaN. Below this limit the conversion and the sum cannot overflow.
  if (!(fabs(shift) < static_cast<Real>(1LL << 61))) return {};
  const Real whole = floor(shift), fraction = shift - whole;
  const int64_t lower = axis.PixelAt<int64_t>(output, tap) + static_cast<int64_t>(whole);
  if (lower >= axis.in || lower < -1 || (lower == -1 && fraction == 0)) return {};
  return {true, static_cast<int>(lower), fraction};
}

// One thread's part of a K step, as loaded. Blending waits until the next step needs it, so that
// the loads overlap the arithmetic of this one.
template <typename T, int kRun>
struct Loaded {
  using Real = Accumulator<T>;

  __device__ void Blend(Real (&of_filter)[kRun], Real (&of_pixel)[kRun]) const {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const Real top = (1 - across) * Widen(corners[0][i]) + across * Widen(corners[1][i]);
      const Real bottom = (1 - across) * Widen(corners[2][i]) + across * Widen(corners[3][i]);
      of_pixel[i] = mask * ((1 - down) * top + down * bottom);
      of_filter[i] = Widen(weights[i]);
    }
  }

  Vector<T, kRun> weights, corners[4];
  Real down, across, mask;
};

// What a thread samples: one pixel of one group.
template <typename T>
struct Pixel {
  const T *x, *offsets;  // Null beyond the last pixel.
  int row, column, first_channel;
};

template <typename T, int kRun>
__device__ void Sample(const ConvProblem& p, const Deformation& deformation, const Indexing& in,
                       const Pixel<T>& pixel, uint32_t term, Loaded<T, kRun>& loaded) {
  const auto [tap, group_channel] = in.group_channels.Divide(term);
  const auto [kh, kw] = in.taps_across.Divide(tap);
  const int channel = pixel.first_channel + group_channel;
  const int slot = in.offset_group_channels.Divide(channel).quotient * p.taps() + tap;
  const auto offset = [&](int kind) {
    const int offsets_channel = kind * deformation.offset_groups * p.taps() + slot;
    return Widen(pixel.offsets[offsets_channel * deformation.offsets.c]);
  };
  const auto across = Shifted(p.width, pixel.column, kw, offset(0));
  const auto down = Shifted(p.height, pixel.row, kh, offset(1));
  loaded.mask = offset(2);
  if (!across.inside || !down.inside) return;
  loaded.across = across.fraction;
  loaded.down = down.fraction;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int h = down.lower + i / 2, w = across.lower + i % 2;
    if (p.height.Holds(h) && p.width.Holds(w)) {
      loaded.corners[i] = LoadVector<kRun>(pixel.x + (channel * p.x.c + h * p.x.h + w * p.x.w));
    }
  }
}

template <typename T, int kRun>
using Tile = GemmTile<Accumulator<T>, kRun>;

template <typename T, int kRun>
__global__ void __launch_bounds__((Tile<T, kRun>::kThreads))
    DeformConvKernel(const ConvProblem p, const Deformation deformation, const Indexing in,
                     const T* x, const T* weight, const T* offsets, const EpilogueArgs epilogue,
                     T* y) {
  Tile<T, kRun> tile;
  const auto [tile_row, pixel_tile] = in.pixel_tiles.Divide(blockIdx.x);
  const auto [group, filter_tile] = in.filter_tiles.Divide(tile_row);
  const uint32_t first_pixel = pixel_tile * tile.kSide;
  const int first_filter = group * in.group_filters + filter_tile * tile.kSide;
  const int filter_count = in.group_filters - filter_tile * tile.kSide;

  Pixel<T> pixel{};
  if (first_pixel + tile.line() < in.pixels) {
    const auto [image, in_image] = in.image_pixels.Divide(first_pixel + tile.line());
    const auto [row, column] = in.width.Divide(in_image);
    const Strides& strides = deformation.offsets;
    pixel = {x + image * p.x.n,
             offsets + (image * strides.n + row * strides.h + column * strides.w),
             static_cast<int>(row), static_cast<int>(column),
             static_cast<int>(group * in.group_channels.value())};
  }
  const T* filter_weights =
      tile.line() < filter_count ? weight + (first_filter + tile.line()) * in.terms : nullptr;
  const auto load = [&](uint32_t term) {
    Loaded<T, kRun> loaded{};
    if (term >= in.terms) return loaded;
    if (filter_weights != nullptr) loaded.weights = LoadVector<kRun>(filter_weights + term);
    if (pixel.x != nullptr) Sample(p, deformation, in, pixel, term, loaded);
    return loaded;
  };

  Loaded<T, kRun> next = load(tile.first_term());
  for (uint32_t done = 0; done < in.terms; done += tile.kTermsPerRound) {
    Accumulator<T> of_filter[kRun], of_pixel[kRun];
    next.Blend(of_filter, of_pixel);
    tile.Supply(of_filter, of_pixel);
    next = load(done + tile.kTermsPerRound + tile.first_term());
    tile.Accumulate();
  }

#pragma unroll
  for (int j = 0; j < tile.kPatch; ++j) {
    if (first_pixel + tile.first_column() + j >= in.pixels) break;
    const auto [image, in_image] = in.image_pixels.Divide(first_pixel + tile.first_column() + j);
#pragma unroll
    for (int i = 0; i < tile.kPatch; ++i) {
      if (tile.first_row() + i >= filter_count) break;
      const int filter = first_filter + tile.first_row() + i;
      const int index = image * p.y.n + filter * p.y.c + in_image;
      Finish(tile.sums[i][j] + BiasOf<T>(epilogue, filter), epilogue, index, y);
    }
  }
}

template <typename T, int kRun>
cudaError_t LaunchWith(const ConvProblem& p, const Deformation& deformation, const ConvArgs& args,
                       const void* offsets, cudaStream_t stream) {
  using Gemm = Tile<T, kRun>;
  const int image_pixels = p.height.out * p.width.out, pixels = p.batch * image_pixels;
  const int group_channels = p.channels / p.groups, group_filters = p.filters / p.groups;
  const int64_t pixel_tiles = BlocksFor(pixels, Gemm::kSide);
  const int64_t filter_tiles = BlocksFor(group_filters, Gemm::kSide);
  const Indexing indexing{.pixel_tiles = Divisor(pixel_tiles),
                          .filter_tiles = Divisor(filter_tiles),
                          .image_pixels = Divisor(image_pixels),
                          .width = Divisor(p.width.out),
                          .group_channels = Divisor(group_channels),
                          .taps_across = Divisor(p.width.taps),
                          .offset_group_channels = Divisor(p.channels / deformation.offset_groups),
                          .group_filters = group_filters,
                          .pixels = static_cast<uint32_t>(pixels),
                          .terms = static_cast<uint32_t>(group_channels * p.taps())};
  const LaunchConfig config{
      {p.groups * filter_tiles * pixel_tiles}, {Gemm::kThreads}, Gemm::kSharedBytes, stream};
  return Launch(DeformConvKernel<T, kRun>, config, p, deformation, indexing,
                static_cast<const T*>(args.x), static_cast<const T*>(args.weight),
                static_cast<const T*>(offsets), args.epilogue, static_cast<T*>(args.y));
}

}  // namespace

cudaError_t LaunchDeformConv(const ConvProblem& problem, const Deformation& deformation,
                             const ConvArgs& args, const void* offsets, cudaStream_t stream) {
  return VisitFloat(problem.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, double>) {
      if (deformation.in_runs) {
        return LaunchWith<T, kChannelRun>(problem, deformation, args, offsets, stream);
      }
    }
    return LaunchWith<T, 1>(problem, deformation, args, offsets, stream);
  });
}

}  // namespace opserve::cuda
