#include "kernels/cpu/conv/winograd_1d.h"

#include <absl/container/inlined_vector.h>

#include "kernels/cpu/conv/packing.h"
#include "kernels/cpu/conv/winograd_1d_plan.h"
#include "kernels/cpu/matmul/operands.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_1d.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/winograd_guard-inl.h"
#include "kernels/cpu/conv/winograd_transforms-inl.h"
#include "kernels/cpu/matmul/output-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTile = Winograd1dPlan::kTile;
constexpr int64_t kBlockChannels = Winograd1dPlan::kBlockChannels;

// The polynomial whose roots are the pairs of points but `skipped`. It is even, so these are the
// coefficients of 1, x^2, x^4 and x^6.
constexpr std::array<float, 4> RootsAtPairs(SegmentPoints points, int skipped) {
  std::array<float, 4> terms = {1};
  for (int i = 0; i < points.pairs(); ++i) {
    if (i == skipped) continue;
    for (int k = 3; k >= 0; --k) {
      terms[k] = (k > 0 ? terms[k - 1] : 0) - points.pair(i) * points.pair(i) * terms[k];
    }
  }
  return terms;
}

// That polynomial, with `x[i]` in place of each power i.
template <int kTaps, int kSkipped>
HWY_INLINE FloatVector WithPixelsAsPowers(const FloatVector* x) {
  constexpr SegmentPoints kPoints{kTaps};
  constexpr std::array<float, 4> kTerms = RootsAtPairs(kPoints, kSkipped);
  constexpr int64_t kLeading = kPoints.pairs() - (kSkipped >= 0 ? 1 : 0);
  FloatVector sum = x[2 * kLeading];
  OPSERVE_UNROLL
  for (int64_t k = 0; k < kLeading; ++k) sum = Plus(sum, kTerms[k], x[2 * k]);
  return sum;
}

// A point's value is the polynomial whose roots are all the other finite points.
template <int kTaps, int kPair = 0>
HWY_INLINE void PatchToPoints(const FloatVector (&x)[kTaps + 3], FloatVector (&at)[kTaps + 3]) {
  constexpr SegmentPoints kPoints{kTaps};
  constexpr int kShift = kPoints.has_zero() ? 1 : 0;
  if constexpr (kPair < kPoints.pairs()) {
    constexpr float kPoint = kPoints.pair(kPair);
    const FloatVector low = WithPixelsAsPowers<kTaps, kPair>(x + kShift);
    const FloatVector high = WithPixelsAsPowers<kTaps, kPair>(x + kShift + 1);
    at[2 * kPair] = Plus(high, kPoint, low);
    at[2 * kPair + 1] = Minus(high, kPoint, low);
    PatchToPoints<kTaps, kPair + 1>(x, at);
  } else {
    if constexpr (kPoints.has_zero()) at[2 * kPair] = WithPixelsAsPowers<kTaps, -1>(x);
    at[kTaps + 2] = WithPixelsAsPowers<kTaps, -1>(x + kShift);
  }
}

// Output i is the sum of each product times its point to the power i.
template <int kTaps>
HWY_INLINE void PointsToTile(const FloatVector (&at)[kTaps + 3], FloatVector (&y)[kTile]) {
  constexpr SegmentPoints kPoints{kTaps};
  y[1] = y[2] = hn::Zero(Floats());
  y[0] = kPoints.has_zero() ? at[kTaps + 1] : y[1];
  y[3] = at[kTaps + 2];
  OPSERVE_UNROLL
  for (int i = 0; i < kPoints.pairs(); ++i) {
    const float point = kPoints.pair(i);
    const FloatVector even = hn::Add(at[2 * i], at[2 * i + 1]);
    const FloatVector odd = hn::Sub(at[2 * i], at[2 * i + 1]);
    y[0] = hn::Add(y[0], even);
    y[1] = Plus(y[1], point, odd);
    y[2] = Plus(y[2], point * point, even);
    y[3] = Plus(y[3], point * point * point, odd);
  }
}

// A left matrix whose rows are in several pieces, by a panel.
struct PiecewiseProduct {
  Rows left;
  int64_t pieces, piece_pitch, piece_depth;
  const float* panel;

  template <int kRows, int kVectors>
  HWY_INLINE void Compute(int64_t first, PanelPrefetcher& prefetcher,
                          FloatVector (&sums)[kRows][kVectors]) const {
    ClearTile(sums);
    for (int64_t i = 0; i < pieces; ++i) {
      AddToTile(left.first + first * left.pitch + i * piece_pitch, left.pitch,
                panel + i * piece_depth * kPanelWidth, piece_depth, prefetcher, sums);
    }
  }
};

// The transforms would wait for memory, so the products fetch ahead for them: for each tile, a
// panel's width of floats from each of two tensors.
struct Lookahead {
  std::array<const float*, 2> starts;
  std::span<const int64_t> offsets;  // Of the tiles.
  int64_t pixel_pitch;
};

// `products` is [tiles][kBlockChannels], and its columns are those of the panel.
template <int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyPatches(const PiecewiseProduct product, const Lookahead ahead,
                                              const float* next_panel, float* products) {
  PanelPrefetcher prefetcher(next_panel, std::ssize(ahead.offsets));
  ForEachRowTile(std::ssize(ahead.offsets), [&](auto rows, int64_t first) HWY_ATTR {
    for (const int64_t offset : ahead.offsets.subspan(first, rows)) {
      for (const float* start : ahead.starts)
        Prefetch<kPanelWidth * sizeof(float)>(start + offset * ahead.pixel_pitch);
    }
    FloatVector sums[rows][kVectors];
    product.Compute(first, prefetcher, sums);
    StoreTile(sums, products + first * kBlockChannels, kBlockChannels);
  });
}

// The direct method for one tile. Its outputs take the place of its products at the first points.
template <int kVectors>
HWY_NOINLINE HWY_FLATTEN void MultiplyWindows(const PiecewiseProduct product, float* products,
                                              int64_t point_pitch) {
  PanelPrefetcher prefetcher(product.panel, kTile);
  FloatVector sums[kTile][kVectors];
  product.Compute(0, prefetcher, sums);
  StoreTile(sums, products, point_pitch);
}

struct PackedFilters {
  const float *points, *taps;
  const WinogradGuard* guard;
};

// The band that a worker's scratch holds.
struct Band {
  int64_t index = -1;  // Among those of all images.
  int64_t image = 0, first_output = 0, groups = 0;
  const float* pixels = nullptr;  // From the first output's first tap on, padding included.
  // Of its tiles. A tile's offset is that of its first output and pixel, from the band's.
  absl::InlinedVector<int64_t, 160> offsets;
  absl::InlinedVector<bool, 160> is_rejected;
};

// Runs tasks on one thread.
class Worker {
 public:
  Worker(const Winograd1dPlan& plan, const Epilogue& epilogue, const KernelArgs& args,
         PackedFilters filters, float* scratch, Band& band)
      : plan_(plan),
        x_(args.input<float>(0)),
        filters_(filters),
        output_(epilogue, args),
        padded_(scratch),
        peaks_(reinterpret_cast<int32_t*>(padded_ + plan.padded_size())),
        patches_(padded_ + plan.padded_size() + plan.peaks_size()),
        products_(patches_ + plan.points().count() * plan.patches_pitch()),
        band_(band) {}

  // Tasks are numbered as [image][band][block].
  template <int kTaps>
  void Run(int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t band = task / plan_.blocks(), channel = task % plan_.blocks() * kBlockChannels;
      const bool is_new = band_.index != band;
      if (is_new) {
        FindPixels(band);
        JudgeTiles();
      }
      if (std::ranges::count(band_.is_rejected, false) > 0) {
        if (is_new) TransformPatches<kTaps>();
        MultiplyAtPoints(channel);
      }
      MultiplyRejected(channel);
      WriteTiles<kTaps>(channel);
    }
  }

 private:
  int64_t tiles() const { return std::ssize(band_.offsets); }
  int64_t BlockWidth(int64_t first_channel) const {
    return std::min(kBlockChannels, plan_.geometry.out_channels - first_channel);
  }

  void FindPixels(int64_t index) {
    const ConvAxis& axis = plan_.geometry.width;
    const int64_t first_group = index % plan_.bands() * plan_.band_groups;
    band_.index = index;
    band_.image = index / plan_.bands();
    band_.first_output = first_group * kTile * axis.dilation;
    band_.groups = std::min(plan_.band_groups, plan_.groups() - first_group);

    const int64_t channels = plan_.geometry.in_channels, count = plan_.PixelsUnder(band_.groups);
    const int64_t start = axis.origin(band_.first_output);
    const int64_t first = std::max<int64_t>(start, 0), end = std::min(start + count, axis.in);
    const float* const image = x_ + band_.image * axis.in * channels;
    if (end - first == count) {
      band_.pixels = image + start * channels;
      return;
    }
    band_.pixels = padded_;
    std::fill_n(padded_, count * channels, 0.0f);
    if (end <= first) return;
    std::copy(image + first * channels, image + end * channels,
              padded_ + (first - start) * channels);
  }

  void JudgeTiles() {
    FindPixelPeaks(*filters_.guard, band_.pixels, plan_.geometry.in_channels, 0,
                   plan_.PixelsUnder(band_.groups), peaks_);
    band_.offsets.clear();
    band_.is_rejected.clear();
    const int64_t dilation = plan_.dilation(), span = plan_.tile_span();
    const int64_t outputs = plan_.geometry.width.out - band_.first_output;
    for (int64_t group = 0; group < band_.groups; ++group) {
      const int64_t first = group * kTile * dilation;
      for (int64_t offset = first; offset < std::min(first + dilation, outputs); ++offset) {
        band_.offsets.push_back(offset);
        band_.is_rejected.push_back(IsRejected(offset, span));
      }
    }
  }

  // Each pixel of a window counts as one of its rows. Padding is excused in a window that has two
  // other pixels.
  HWY_INLINE bool IsRejected(int64_t offset, int64_t span) const {
    const ConvAxis& axis = plan_.geometry.width;
    int64_t first = 0, end = span;
    int32_t highest = 0, lowest = INT32_MAX;
    if (band_.pixels == padded_) {
      const int64_t output = band_.first_output + offset;
      const auto before = [&](int64_t distance, int64_t most) {
        return std::min(CeilDiv(std::max<int64_t>(distance, 0), axis.dilation), most);
      };
      first = before(-axis.origin(output), span);
      end = before(axis.in - axis.origin(output), span);
      for (const int64_t window : {int64_t{0}, before(axis.out - output, kTile) - 1}) {
        if (std::min(window + axis.taps, end) - std::max(window, first) < 2) lowest = 0;
      }
    }
    for (int64_t i = first; i < end; ++i) {
      highest = std::max(highest, peaks_[offset + i * axis.dilation]);
      lowest = std::min(lowest, peaks_[offset + i * axis.dilation]);
    }
    return RejectsTile(*filters_.guard, highest, lowest);
  }

  template <int kTaps>
  HWY_NOINLINE HWY_FLATTEN void TransformPatches() {
    const int64_t channels = plan_.geometry.in_channels, dilation = plan_.dilation();
    const int64_t pixel_pitch = dilation * channels, point_pitch = plan_.patches_pitch();
    const int64_t groups = band_.groups + plan_.segments() - 1, patch_pitch = plan_.patch_pitch();
    float* patch = patches_;
    for (int64_t group = 0; group < groups; ++group) {
      const float* from = band_.pixels + group * kTile * pixel_pitch;
      for (int64_t i = 0; i < dilation; ++i, from += channels, patch += patch_pitch) {
        for (int64_t start = 0; start < channels; start += kFloatLanes) {
          // The last vector moves back to overlap the one before.
          const int64_t channel = std::min(start, channels - kFloatLanes);
          FloatVector x[kTaps + 3], at[kTaps + 3];
          OPSERVE_UNROLL
          for (int k = 0; k < kTaps + 3; ++k)
            x[k] = hn::LoadU(Floats(), from + k * pixel_pitch + channel);
          PatchToPoints<kTaps>(x, at);
          OPSERVE_UNROLL
          for (int k = 0; k < kTaps + 3; ++k)
            hn::StoreU(at[k], Floats(), patch + k * point_pitch + channel);
        }
      }
    }
  }

  // Two points fetch the next band's pixels, and the last ones the output and the residual.
  Lookahead LookaheadAt(int point, int64_t channel) const {
    const ConvGeometry& g = plan_.geometry;
    const int output = point - (plan_.points().count() - kTile);
    if (output >= 0) {
      const int64_t pixel =
          band_.image * g.width.out + band_.first_output + output * g.width.dilation;
      return {output_.AddressesOf(pixel * g.out_channels + channel), band_.offsets, g.out_channels};
    }
    const int64_t pixel = band_.image * g.width.in + g.width.origin(band_.first_output) +
                          plan_.PixelsUnder(band_.groups) + g.width.dilation * 2 * (point % 2);
    const float* const start = x_ + pixel * g.in_channels + channel % g.in_channels;
    return {{start, start + g.width.dilation * g.in_channels}, band_.offsets, g.in_channels};
  }

  void MultiplyAtPoints(int64_t first_channel) {
    const int points = plan_.points().count();
    const int64_t width = BlockWidth(first_channel), size = plan_.panel_size();
    const auto panel_of = [&](int64_t channel, int point) {
      return filters_.points + ((first_channel + channel) / kPanelWidth * points + point) * size;
    };
    for (int point = 0; point < points; ++point) {
      for (int64_t channel = 0; channel < width; channel += kPanelWidth) {
        const PiecewiseProduct product{
            .left = {patches_ + point * plan_.patches_pitch(), plan_.patch_pitch()},
            .pieces = plan_.segments_at(point),
            .piece_pitch = plan_.dilation() * plan_.patch_pitch(),
            .piece_depth = plan_.geometry.in_channels,
            .panel = panel_of(channel, point)};
        const float* const next = channel + kPanelWidth < width ? product.panel + points * size
                                  : point + 1 < points          ? panel_of(0, point + 1)
                                                                : product.panel + size;
        VisitVectorCount(width - channel, [&](auto vectors) {
          MultiplyPatches<vectors>(product, LookaheadAt(point, first_channel + channel), next,
                                   products_ + point * plan_.products_pitch() + channel);
        });
      }
    }
  }

  void MultiplyRejected(int64_t first_channel) {
    const ConvGeometry& g = plan_.geometry;
    const int64_t width = BlockWidth(first_channel), pitch = g.width.dilation * g.in_channels;
    for (int64_t channel = 0; channel < width; channel += kPanelWidth) {
      for (int64_t tile = 0; tile < tiles(); ++tile) {
        if (!band_.is_rejected[tile]) continue;
        const PiecewiseProduct product{
            .left = {band_.pixels + band_.offsets[tile] * g.in_channels, pitch},
            .pieces = g.width.taps,
            .piece_pitch = pitch,
            .piece_depth = g.in_channels,
            .panel = filters_.taps + (first_channel + channel) * g.width.taps * g.in_channels};
        VisitVectorCount(width - channel, [&](auto vectors) {
          MultiplyWindows<vectors>(product, products_ + tile * kBlockChannels + channel,
                                   plan_.products_pitch());
        });
      }
    }
  }

  template <int kTaps>
  HWY_NOINLINE HWY_FLATTEN void WriteTiles(int64_t first_channel) {
    const ConvGeometry g = plan_.geometry;
    const GemmOutput output = output_;
    const int64_t width = BlockWidth(first_channel), point_pitch = plan_.products_pitch();
    const int64_t pitch = g.width.dilation * g.out_channels;
    for (int64_t tile = 0; tile < tiles(); ++tile) {
      const int64_t first = band_.first_output + band_.offsets[tile];
      const int64_t place = (band_.image * g.width.out + first) * g.out_channels + first_channel;
      const auto is_output = [&](int i) { return first + i * g.width.dilation < g.width.out; };
      const bool is_rejected = band_.is_rejected[tile];
      for (int64_t channel = 0; channel < width; channel += kFloatLanes) {
        const float* const from = products_ + tile * kBlockChannels + channel;
        const auto load = [&]<int kCount>(FloatVector(&vectors)[kCount]) HWY_ATTR {
          OPSERVE_UNROLL
          for (int k = 0; k < kCount; ++k) vectors[k] = hn::Load(Floats(), from + k * point_pitch);
        };
        FloatVector at[kTaps + 3], sums[1][kTile];
        if (is_rejected) {
          load(sums[0]);
        } else {
          load(at);
          PointsToTile<kTaps>(at, sums[0]);
        }
        const auto write = [&](auto& vectors, int64_t start) HWY_ATTR {
          output.Write(
              vectors, [&](int) { return width - channel; },
              [&](int) { return first_channel + channel; },
              [&](int, int i) { return start + i * pitch; });
        };
        if (is_output(kTile - 1)) {
          write(sums, place + channel);
          continue;
        }
        OPSERVE_UNROLL
        for (int i = 0; i < kTile - 1; ++i) {
          FloatVector one[1][1] = {{sums[0][i]}};
          if (is_output(i)) write(one, place + channel + i * pitch);
        }
      }
    }
  }

  const Winograd1dPlan& plan_;
  const float* const x_;
  const PackedFilters filters_;
  const GemmOutput output_;
  float* const padded_;
  int32_t* const peaks_;
  float *const patches_, *const products_;
  Band& band_;
};

void RunBands(const Winograd1dPlan& plan, const Epilogue& epilogue, const KernelArgs& args,
              PackedFilters filters, ThreadPool& pool) {
  std::vector<Band> held(pool.thread_count());
  const int64_t tasks = plan.bands() * plan.blocks();
  const int taps = plan.points().taps;
  const auto run = taps == 3 ? &Worker::Run<3> : taps == 4 ? &Worker::Run<4> : &Worker::Run<5>;
  pool.ParallelFor(plan.geometry.batch * tasks, plan.cost() / static_cast<double>(tasks),
                   [&](int64_t begin, int64_t end, int index) {
                     float* const scratch =
                         reinterpret_cast<float*>(args.scratch) + index * plan.scratch_size();
                     Worker worker(plan, epilogue, args, filters, scratch, held[index]);
                     (worker.*run)(begin, end);
                   });
}

KernelOr PrepareWinograd1d(const KernelRequest& request, const ConvGeometry& g, ThreadPool& pool) {
  const auto plan = Winograd1dPlan::For(g, kFloatLanes, kPanelWidth);
  if (!plan) return Decline("Winograd's 1-D method does not suit these sizes");
  KernelSpec spec = ChannelsLastSpec(fmt::format("Winograd 1x{} in tiles of 1x4", g.width.taps),
                                     request, DType::kFloat32);
  const Packing points = plan->Weights(pool);
  const Packing filters = Joined(points, PanelPacking(g.taps(), 1, g.in_channels, g.out_channels,
                                                      {g.taps(), g.taps() * g.in_channels}));
  spec.inputs[1].packing = Joined(filters, GuardPacking(request.inputs[1]));
  spec.scratch_bytes = plan->scratch_size() * pool.thread_count() * int64_t{sizeof(float)};

  return MakeKernel(
      std::move(spec),
      [plan = *plan, epilogue = *EpilogueOf(request.primitive), taps_at = OffsetAfter(points),
       guard_at = OffsetAfter(filters), &pool](const KernelArgs& args, Stream&) {
        RunBands(plan, epilogue, args,
                 {args.input<float>(1), reinterpret_cast<const float*>(args.inputs[1] + taps_at),
                  reinterpret_cast<const WinogradGuard*>(args.inputs[1] + guard_at)},
                 pool);
        return absl::OkStatus();
      });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(PrepareWinograd1d);

KernelOr PrepareWinograd1dConv(const KernelRequest& request, const ConvGeometry& geometry,
                               ThreadPool& pool) {
  if (!MayUseWinograd(request)) return Decline("the request rules out Winograd's method");
  return HWY_DYNAMIC_DISPATCH(PrepareWinograd1d)(request, geometry, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
