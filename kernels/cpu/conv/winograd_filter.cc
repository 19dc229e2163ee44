#include "kernels/cpu/conv/winograd_filter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/conv/winograd_filter_plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_filter.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using Plan = WinogradFilterPlan;
constexpr int64_t kBlock = Plan::kBlock, kPairPitch = Plan::kPairPitch;
constexpr int kSide = Plan::kTile + 2;

// The least part of its terms' size that a tap must reach. The transforms are off by about 2^-22 of
// that size, and chance leaves one tap in several thousands below the bound.
constexpr float kLeastShare = 0x1p-14;
// A smaller peak counts as this, so that no product of two squares underflows.
constexpr float kLeastPeak = 0x1p-30;
// Summing a tap directly costs as much as the direct kernel takes for this many.
constexpr int64_t kDirectTapCost = 128;

// A channels-last image, and where the first tile's pixels start in it.
struct Image {
  const float* pixels;
  int64_t height, width, channels, top, left;
};

// Writes the values of one tile's `kPixels` by `kPixels` pixels at the points, and then the square
// of their peak. Surplus channels get zeros.
template <int kPixels>
HWY_NOINLINE HWY_FLATTEN void TransformTile(const Plan& plan, const Image image, int64_t tile,
                                            float* values) {
  const Floats d;
  const int64_t line = tile / plan.tiles_across(), index = line / plan.tiles_down();
  const int64_t top = image.top + line % plan.tiles_down() * Plan::kTile;
  const int64_t left = image.left + tile % plan.tiles_across() * Plan::kTile;
  const int64_t point_pitch = plan.point_pitch(), block_size = plan.block_size();

  for (int64_t first = 0; first < image.channels; first += kBlock, values += block_size) {
    static constexpr std::array<float, kBlock> kZeros{};
    float partial[kPixels][kPixels][kBlock];
    const float* pixels[kPixels][kPixels];
    const int64_t count = std::min(kBlock, image.channels - first);
    for (int row = 0; row < kPixels; ++row) {
      const int64_t y = top + row;
      for (int column = 0; column < kPixels; ++column) {
        const int64_t x = left + column;
        const float*& pixel = pixels[row][column];
        if (y < 0 || y >= image.height || x < 0 || x >= image.width) {
          pixel = kZeros.data();
          continue;
        }
        pixel =
            image.pixels + ((index * image.height + y) * image.width + x) * image.channels + first;
        if (count == kBlock) continue;
        std::fill_n(std::copy_n(pixel, count, partial[row][column]), kBlock - count, 0.0f);
        pixel = partial[row][column];
      }
    }
    for (int64_t channel = 0; channel < kBlock; channel += kFloatLanes) {
      float* to = values + channel;
      FloatVector peak = hn::Zero(d);
      TransformSquare<kPixels, kSide>(
          [&](int row, int column) HWY_ATTR {
            const FloatVector value = hn::LoadU(d, pixels[row][column] + channel);
            peak = hn::Max(peak, hn::Abs(value));
            return value;
          },
          [&](int, int, FloatVector value) HWY_ATTR {
            hn::StoreU(value, d, to);
            to += point_pitch;
          });
      peak = hn::IfThenZeroElse(hn::Eq(peak, hn::Zero(d)), hn::Max(peak, hn::Set(d, kLeastPeak)));
      hn::StoreU(hn::Mul(peak, peak), d, to);
    }
  }
}

// One point of a pair of blocks. It fetches the next point's values meanwhile.
HWY_NOINLINE HWY_FLATTEN void MultiplyPoint(const float* dy, const float* x, int64_t tiles,
                                            int64_t point_pitch, float* products) {
  constexpr int kVectors = 2;
  constexpr int64_t kColumns = kVectors * kFloatLanes;
  // Each of the two blocks is fetched during half of the passes, of which six go down the rows.
  constexpr int64_t kPasses = 6 * kBlock / kColumns;
  constexpr int64_t kFetchStep = CeilDiv(2 * kBlock * sizeof(float), kPasses);
  const Floats d;
  const auto* ahead = reinterpret_cast<const char*>(dy + point_pitch);
  int64_t pass = 0;
  for (int64_t column = 0; column < kBlock; column += kColumns) {
    ForEachRowTile(kBlock, [&](auto rows, int64_t first) HWY_ATTR {
      if (pass++ == kPasses / 2) ahead = reinterpret_cast<const char*>(x + point_pitch);
      FloatVector sums[rows][kVectors];
      OPSERVE_UNROLL
      for (int i = 0; i < rows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
      const float *left = dy + first, *right = x + column;
#pragma GCC unroll 2
      for (int64_t k = 0; k < tiles; ++k, left += kBlock, right += kBlock, ahead += kFetchStep) {
        __builtin_prefetch(ahead, /*rw=*/0, /*locality=*/2);
        const FloatVector near = hn::LoadU(d, right), far = hn::LoadU(d, right + kFloatLanes);
        OPSERVE_UNROLL
        for (int row = 0; row < rows; ++row) {
          const FloatVector value = hn::Set(d, left[row]);
          sums[row][0] = hn::MulAdd(value, near, sums[row][0]);
          sums[row][1] = hn::MulAdd(value, far, sums[row][1]);
        }
      }
      OPSERVE_UNROLL
      for (int i = 0; i < rows * kVectors; ++i) {
        const int row = i / kVectors, vector = i % kVectors;
        hn::StoreU(sums[row][vector], d,
                   products + (first + row) * kBlock + column + vector * kFloatLanes);
      }
    });
  }
}

// Takes a chunk's products to the taps, and adds those to the totals.
HWY_NOINLINE HWY_FLATTEN void AddTaps(const float* products, bool is_first, float* totals) {
  const Floats d;
  for (int64_t i = 0; i < Plan::kPair; i += kFloatLanes) {
    const auto add = [&](int64_t tap, FloatVector value) HWY_ATTR {
      float* const to = totals + tap * kPairPitch + i;
      hn::StoreU(is_first ? value : hn::Add(value, hn::LoadU(d, to)), d, to);
    };
    const auto at = [&](int64_t point)
                        HWY_ATTR { return hn::LoadU(d, products + point * kPairPitch + i); };
    TransformSquare<kSide, 3>(
        [&](int row, int column) HWY_ATTR { return at(row * kSide + column); },
        [&](int row, int column, FloatVector value) HWY_ATTR { add(row * 3 + column, value); });
    add(Plan::kTaps, hn::Sqrt(at(Plan::kPoints)));
  }
}

// Adds up the parts' totals of a pair into the first. Doubtful taps become NaN, and are counted.
int64_t JudgeTaps(float* totals, int64_t parts) {
  const Floats d;
  int64_t doubtful = 0;
  for (int64_t i = 0; i < Plan::kPair; i += kFloatLanes) {
    const auto total = [&](int64_t tap) HWY_ATTR {
      const float* const from = totals + tap * kPairPitch + i;
      FloatVector sum = hn::LoadU(d, from);
      for (int64_t part = 1; part < parts; ++part) {
        sum = hn::Add(sum, hn::LoadU(d, from + part * Plan::kTotalsSize));
      }
      return sum;
    };
    const FloatVector least = hn::Mul(total(Plan::kTaps), hn::Set(d, kLeastShare));
    for (int64_t tap = 0; tap < Plan::kTaps; ++tap) {
      const FloatVector sum = total(tap);
      const auto is_sound = hn::And(hn::Ge(hn::Abs(sum), least), hn::IsFinite(sum));
      doubtful += kFloatLanes - static_cast<int64_t>(hn::CountTrue(d, is_sound));
      hn::StoreU(hn::IfThenElse(is_sound, sum, hn::NaN(d)), d, totals + tap * kPairPitch + i);
    }
  }
  return doubtful;
}

// One run of the kernel. The scratch holds the parts' values, the totals as [pair][part], and then
// each worker's products.
class FilterGradient {
 public:
  static int64_t ScratchBytes(const Plan& plan, int thread_count) {
    const int64_t per_part = plan.part_size() + plan.pairs() * Plan::kTotalsSize;
    return (plan.parts * per_part + thread_count * Plan::kProductsSize) * int64_t{sizeof(float)};
  }

  FilterGradient(const Plan& plan, const KernelArgs& args, ThreadPool& pool)
      : plan_(plan),
        g_(plan.geometry),
        pool_(pool),
        dy_{args.input<float>(0), g_.height.out, g_.width.out, g_.out_channels, 0, 0},
        x_{args.input<float>(1), g_.height.in,        g_.width.in,
           g_.in_channels,       g_.height.origin(0), g_.width.origin(0)},
        gradient_(args.output_as<float>()),
        values_(reinterpret_cast<float*>(args.scratch)),
        totals_(values_ + plan.parts * plan.part_size()),
        products_(totals_ + plan.pairs() * plan.parts * Plan::kTotalsSize) {}

  // False if the direct kernel has to do the layer.
  bool Run() {
    if (HasRoundChannel(dy_.pixels, g_.batch * g_.out_pixels(), dy_.channels) ||
        HasRoundChannel(x_.pixels, g_.batch * g_.in_pixels(), x_.channels)) {
      return false;
    }
    const int64_t round_tiles = plan_.parts * plan_.chunk_tiles;
    for (int64_t first = 0; first < plan_.tiles(); first += round_tiles) {
      const int64_t count = std::min(round_tiles, plan_.tiles() - first);
      Transform(first, count);
      Multiply(count, /*is_first=*/first == 0);
      if (!Yield()) return true;
    }
    std::atomic<int64_t> doubtful = 0;
    ForEachPair(2e3, [&](int64_t pair) { doubtful += JudgeTaps(TotalsOf(pair), plan_.parts); });
    if (!Yield()) return true;
    if (doubtful * kDirectTapCost > dy_.channels * x_.channels * Plan::kTaps) return false;
    doubtful_.resize(doubtful);
    ForEachPair(5e3, [&](int64_t pair) { Write(pair); });
    if (Yield()) SumDoubtful();
    return true;
  }

 private:
  float* TotalsOf(int64_t pair) const { return totals_ + pair * plan_.parts * Plan::kTotalsSize; }

  void ForEachPair(double cost, absl::FunctionRef<void(int64_t pair)> visit) {
    pool_.ParallelFor(plan_.pairs(), cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t pair = begin; pair < end; ++pair) visit(pair);
    });
  }

  void Transform(int64_t first_tile, int64_t count) {
    const double cost = 6.0 * static_cast<double>(dy_.channels + x_.channels);
    pool_.ParallelFor(count, cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        float* const values =
            values_ + i / plan_.chunk_tiles * plan_.part_size() + i % plan_.chunk_tiles * kBlock;
        TransformTile<Plan::kTile>(plan_, dy_, first_tile + i, values);
        TransformTile<kSide>(plan_, x_, first_tile + i,
                             values + plan_.dy_blocks() * plan_.block_size());
      }
    });
  }

  void Multiply(int64_t count, bool is_first) {
    const int64_t pitch = plan_.point_pitch(),
                  tasks = CeilDiv(count, plan_.chunk_tiles) * plan_.pairs();
    const double cost = 0.02 * static_cast<double>(plan_.chunk_tiles * Plan::kProductsSize);
    pool_.ParallelFor(tasks, cost, [&](int64_t begin, int64_t end, int worker) {
      float* const products = products_ + worker * Plan::kProductsSize;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / plan_.pairs(), pair = task % plan_.pairs();
        const int64_t tiles = std::min(plan_.chunk_tiles, count - part * plan_.chunk_tiles);
        const auto block = [&](int64_t index) {
          return values_ + part * plan_.part_size() + index * plan_.block_size();
        };
        const float* const dy = block(pair / plan_.x_blocks());
        const float* const x = block(plan_.dy_blocks() + pair % plan_.x_blocks());
        for (int64_t point = 0; point <= Plan::kPoints; ++point) {
          MultiplyPoint(dy + point * pitch, x + point * pitch, tiles, pitch,
                        products + point * kPairPitch);
        }
        AddTaps(products, is_first, TotalsOf(pair) + part * Plan::kTotalsSize);
      }
    });
  }

  // Also lists the doubtful elements, in any order.
  void Write(int64_t pair) {
    const int64_t first_out = pair / plan_.x_blocks() * kBlock;
    const int64_t first_in = pair % plan_.x_blocks() * kBlock;
    const int64_t outs = std::min(kBlock, dy_.channels - first_out);
    const int64_t ins = std::min(kBlock, x_.channels - first_in);
    for (int64_t out = 0; out < outs; ++out) {
      const float* const from = TotalsOf(pair) + out * kBlock;
      float* to = gradient_ + ((first_out + out) * x_.channels + first_in) * Plan::kTaps;
      for (int64_t in = 0; in < ins; ++in) {
        OPSERVE_UNROLL
        for (int64_t tap = 0; tap < Plan::kTaps; ++tap, ++to) {
          *to = from[tap * kPairPitch + in];
          if (HWY_UNLIKELY(std::isnan(*to))) doubtful_[listed_++] = to - gradient_;
        }
      }
    }
  }

  void SumDoubtful() {
    constexpr int64_t kPerPass = 64;
    const int64_t count = listed_, size = std::min(kPerPass, CeilDiv(count, pool_.thread_count()));
    if (count == 0) return;
    const auto cost = static_cast<double>(size * g_.batch * g_.out_pixels());
    pool_.ParallelFor(CeilDiv(count, size), cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t first = begin * size; first < end * size; first += size) {
        const auto elements = std::span(doubtful_).subspan(first, std::min(size, count - first));
        SumDirectly(g_, dy_.pixels, x_.pixels, elements, gradient_);
      }
    });
  }

  const Plan& plan_;
  const ConvGeometry& g_;
  ThreadPool& pool_;
  const Image dy_, x_;
  float *const gradient_, *const values_, *const totals_, *const products_;
  std::vector<int64_t> doubtful_;
  std::atomic<int64_t> listed_ = 0;
};

std::unique_ptr<Kernel> MakeFilterGradient(const Plan& plan, std::shared_ptr<const Kernel> direct,
                                           ThreadPool& pool) {
  KernelSpec spec = direct->spec();
  spec.name = "Winograd 3x3 in tiles of 4x4";
  spec.scratch_bytes =
      std::max(spec.scratch_bytes, FilterGradient::ScratchBytes(plan, pool.thread_count()));
  return MakeKernel(std::move(spec), [plan, direct = std::move(direct), &pool](
                                         const KernelArgs& args, Stream& stream) {
    return FilterGradient(plan, args, pool).Run() ? absl::OkStatus() : direct->Run(args, stream);
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeFilterGradient);

std::unique_ptr<Kernel> WithWinogradFilterGradient(std::unique_ptr<Kernel> direct,
                                                   const ConvGeometry& geometry, ThreadPool& pool) {
  const auto plan = WinogradFilterPlan::For(geometry, pool.thread_count());
  if (!plan) return direct;
  return HWY_DYNAMIC_DISPATCH(MakeFilterGradient)(*plan, std::move(direct), pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
