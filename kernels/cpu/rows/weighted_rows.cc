#include "kernels/cpu/rows/weighted_rows.h"

#include <numeric>

#include "kernels/backend/along_axis.h"
#include "kernels/cpu/copy/indices.h"
#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows/weighted_rows.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/copy/lane_picks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;

// What one point reads.
struct Terms {
  const float* table;
  int64_t rows, columns;
  std::span<const int64_t> indices;
  const float* weights;
};

// For kVectors vectors from `column` on, which `load` reads and `store` writes.
template <int kVectors>
HWY_INLINE void SumColumns(const Terms& terms, int64_t column, float* result, auto load,
                           auto store) {
  hn::Vec<D> sums[kVectors];
  OPSERVE_UNROLL
  for (auto& sum : sums) sum = hn::Zero(D());
  for (size_t tap = 0; tap < terms.indices.size(); ++tap) {
    if (terms.weights[tap] == 0) continue;
    const int64_t row = FromFront(terms.indices[tap], terms.rows);
    const float* const from = terms.table + row * terms.columns + column;
    const hn::Vec<D> weight = hn::Set(D(), terms.weights[tap]);
    OPSERVE_UNROLL
    for (int i = 0; i < kVectors; ++i)
      sums[i] = hn::MulAdd(weight, load(from + i * kLanes<D>), sums[i]);
  }
  OPSERVE_UNROLL
  for (int i = 0; i < kVectors; ++i) store(sums[i], result + column + i * kLanes<D>);
}

HWY_FLATTEN void SumRows(const Terms terms, float* result) {
  constexpr int kVectors = 8;
  const auto load = [](const float* from) HWY_ATTR { return hn::LoadU(D(), from); };
  const auto store = [](hn::Vec<D> sum, float* to) HWY_ATTR { hn::StoreU(sum, D(), to); };
  int64_t column = 0;
  for (; column + kVectors * kLanes<D> <= terms.columns; column += kVectors * kLanes<D>)
    SumColumns<kVectors>(terms, column, result, load, store);
  for (; column + kLanes<D> <= terms.columns; column += kLanes<D>)
    SumColumns<1>(terms, column, result, load, store);
  const int64_t rest = terms.columns - column;
  if (rest == 0) return;
  if (column > 0) return SumColumns<1>(terms, terms.columns - kLanes<D>, result, load, store);
  SumColumns<1>(
      terms, column, result, [=](const float* from) HWY_ATTR { return hn::LoadN(D(), from, rest); },
      [=](hn::Vec<D> sum, float* to) HWY_ATTR { hn::StoreN(sum, D(), to, rest); });
}

double CostOfSum(int64_t taps, int64_t columns) {
  return static_cast<double>(taps) * (2 + 0.1 * static_cast<double>(columns));
}

std::unique_ptr<Kernel> MakeWeightedRows(const KernelRequest& request, ThreadPool& pool) {
  const int64_t rows = request.inputs[0].dim(0), columns = request.inputs[0].dim(1);
  const int64_t points = request.inputs[1].dim(0), taps = request.inputs[1].dim(1);
  const double cost = CostOfSum(taps, columns);
  return MakeKernel(KernelSpec::RowMajor("weighted rows", request),
                    [=, &pool](const KernelArgs& args, Stream&) -> absl::Status {
                      const std::span indices(args.input<int64_t>(1), points * taps);
                      RETURN_IF_ERROR(CheckIndices(indices, rows));
                      pool.ParallelFor(points, cost, [&](int64_t begin, int64_t end, int) {
                        for (int64_t i = begin; i < end; ++i) {
                          SumRows(
                              {args.input<float>(0), rows, columns, indices.subspan(i * taps, taps),
                               args.input<float>(2) + i * taps},
                              args.output_as<float>() + i * columns);
                        }
                      });
                      return absl::OkStatus();
                    });
}

// Along the axis whose elements are neighbours, with the taps of each picked into a vector.
void ResampleRows(std::span<const LanePicks> taps, const float* weights, int64_t count,
                  const float* row, float* result) {
  for (int64_t group = 0; group < taps[0].group_count(); ++group) {
    hn::Vec<D> sum = hn::Zero(D());
    for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
      const hn::Vec<D> weight = taps[tap].Load(D(), weights + tap * count, group);
      const auto value =
          hn::IfThenZeroElse(hn::Eq(weight, hn::Zero(D())), taps[tap].Pick(row, group));
      sum = hn::MulAdd(weight, value, sum);
    }
    taps[0].Store(sum, D(), result, group);
  }
}

// The tables are [taps, count].
void ResampleAllRows(const AlongAxis& x, const int64_t* positions, const float* weights,
                     int64_t taps, int64_t count, const KernelArgs& args, ThreadPool& pool) {
  std::vector<LanePicks> picks;
  picks.reserve(taps);
  for (int64_t tap = 0; tap < taps; ++tap)
    picks.emplace_back(std::span(positions + tap * count, count), x.size);
  pool.ParallelFor(x.outer, 0.3 * static_cast<double>(taps * count),
                   [&](int64_t begin, int64_t end, int) {
                     for (int64_t row = begin; row < end; ++row) {
                       ResampleRows(picks, weights, count, args.input<float>(0) + row * x.size,
                                    args.output_as<float>() + row * count);
                     }
                   });
}

std::unique_ptr<Kernel> MakeResample(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("resample", request);
  const AlongAxis x(request, spec);
  const int64_t taps = request.inputs[1].dim(0), count = request.inputs[1].dim(1);
  if (x.inner == 1 && LanePicks::Suits(taps * count, x.size)) {
    return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
      ResampleAllRows(x, args.input<int64_t>(1), args.input<float>(2), taps, count, args, pool);
      return absl::OkStatus();
    });
  }
  for (const int table : {1, 2})
    spec.inputs[table].layout = Layout::InOrder(request.inputs[table], {1, 0});
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(
        x.outer * count, CostOfSum(taps, x.inner), [&](int64_t begin, int64_t end, int) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t first = i % count * taps;
            SumRows({args.input<float>(0) + i / count * x.size * x.inner, x.size, x.inner,
                     std::span(args.input<int64_t>(1) + first, taps), args.input<float>(2) + first},
                    args.output_as<float>() + i * x.inner);
          }
        });
    return absl::OkStatus();
  });
}

// The taps of a spread, sorted by where they go. Each slice of the result is then a sum of rows.
class InvertedTaps {
 public:
  static int64_t ScratchBytes(int64_t size, int64_t tap_count) {
    return (size + 2) * 8 + tap_count * 12;
  }

  InvertedTaps(const KernelArgs& args, int64_t taps, int64_t count, int64_t size)
      : size_(size),
        starts_(reinterpret_cast<int64_t*>(args.scratch)),
        sources_(starts_ + size + 2),
        weights_(reinterpret_cast<float*>(sources_ + taps * count)) {
    const std::span positions(args.input<int64_t>(1), taps * count);
    // Each count stands two places on, and its start moves back by one as the taps are placed.
    std::fill_n(starts_, size + 2, 0);
    for (const int64_t position : positions) ++starts_[position + 2];
    most_ = *std::max_element(starts_, starts_ + size + 2);
    std::partial_sum(starts_, starts_ + size + 2, starts_);
  }

  void Sum(const AlongAxis& x, const KernelArgs& args, ThreadPool& pool) {
    // Weights come from a resize, whose taps lie close enough together to be worth more padding.
    const int64_t total = starts_[size_ + 1],
                  most_padded = args.inputs.size() > 2 ? 8 * total : total * 3 / 2;
    const bool resamples =
        x.inner == 1 && most_ <= most_padded / size_ && LanePicks::Suits(most_ * size_, x.size);
    if (!resamples && x.inner < kLanes<D>) return SumByElement(x, total, args, pool);
    for (int64_t i = 0, source = 0; i < total;
         ++i, source = source + 1 == x.size ? 0 : source + 1) {
      const int64_t place = starts_[args.input<int64_t>(1)[i] + 1]++;
      sources_[place] = source;
      weights_[place] = args.inputs.size() > 2 ? args.input<float>(2)[i] : 1;
    }
    if (resamples) return SumAsResample(x, args, pool);
    pool.ParallelFor(
        x.outer * size_, CostOfSum(total / size_ + 1, x.inner),
        [&](int64_t begin, int64_t end, int) {
          for (int64_t i = begin, outer = begin / size_, place = begin % size_; i < end; ++i) {
            const int64_t first = starts_[place];
            SumRows({args.input<float>(0) + outer * x.size * x.inner, x.size, x.inner,
                     std::span(sources_ + first, sources_ + starts_[place + 1]), weights_ + first},
                    args.output_as<float>() + i * x.inner);
            if (++place < size_) continue;
            ++outer;
            place = 0;
          }
        });
  }

 private:
  // For slices that would not fill a vector. It takes the taps as they were given.
  void SumByElement(const AlongAxis x, int64_t total, const KernelArgs& args,
                    ThreadPool& pool) const {
    const std::span positions(args.input<int64_t>(1), total);
    const float* weights = args.inputs.size() > 2 ? args.input<float>(2) : nullptr;
    const int64_t count = size_ * x.inner;
    pool.ParallelFor(
        x.outer, static_cast<double>(std::ssize(positions) * x.inner + CeilDiv(count, 8)),
        [&](int64_t begin, int64_t end, int) {
          for (int64_t outer = begin; outer < end; ++outer) {
            const float* from = args.input<float>(0) + outer * x.size * x.inner;
            float* to = args.output_as<float>() + outer * count;
            std::fill_n(to, count, 0);
            if (weights == nullptr && x.inner == 1) {
              for (const int64_t position : positions) to[position] += *from++;
              continue;
            }
            for (int64_t tap = 0, source = 0; tap < std::ssize(positions); ++tap) {
              const float weight = weights != nullptr ? weights[tap] : 1;
              for (int64_t i = 0; i < x.inner && weight != 0; ++i)
                to[positions[tap] * x.inner + i] += weight * from[source * x.inner + i];
              if (++source == x.size) source = 0;
            }
          }
        });
  }

  // Taps of no weight give every place equally many. They repeat a neighbour's source.
  void SumAsResample(const AlongAxis& x, const KernelArgs& args, ThreadPool& pool) const {
    std::vector<int64_t> positions(most_ * size_);
    std::vector<float> weights(most_ * size_);
    for (int64_t place = 0, source = sources_[0]; place < size_; ++place) {
      for (int64_t tap = 0, next = starts_[place]; tap < most_; ++tap, ++next) {
        if (next < starts_[place + 1]) {
          source = sources_[next];
          weights[tap * size_ + place] = weights_[next];
        }
        positions[tap * size_ + place] = source;
      }
    }
    ResampleAllRows(x, positions.data(), weights.data(), most_, size_, args, pool);
  }

  int64_t size_, most_;
  int64_t *starts_, *sources_;
  float* weights_;
};

std::unique_ptr<Kernel> MakeSpread(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("spread", request);
  const AlongAxis x(request, spec);
  const int64_t taps = request.inputs[1].dim(0), size = request.output.dim(x.axis);
  spec.scratch_bytes = InvertedTaps::ScratchBytes(size, taps * x.size);
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    InvertedTaps(args, taps, x.size, size).Sum(x, args, pool);
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeWeightedRows);
HWY_EXPORT(MakeResample);
HWY_EXPORT(MakeSpread);

namespace {

absl::Status CheckShortSum(const KernelRequest& request, int64_t taps) {
  // The body adds a longer sum pairwise, which rounds less.
  constexpr int64_t kMaxTaps = 1024;
  const bool is_float32 =
      request.inputs[0].dtype == DType::kFloat32 && request.output.dtype == DType::kFloat32;
  return is_float32 && taps <= kMaxTaps ? absl::OkStatus()
                                        : Decline("it is no short sum of float32 rows");
}

}  // namespace

KernelOr PrepareWeightedRows(const KernelRequest& request, ThreadPool& pool) {
  RETURN_IF_ERROR(CheckShortSum(request, request.inputs[1].dim(1)));
  return HWY_DYNAMIC_DISPATCH(MakeWeightedRows)(request, pool);
}

KernelOr PrepareResample(const KernelRequest& request, ThreadPool& pool) {
  RETURN_IF_ERROR(CheckShortSum(request, request.inputs[1].dim(0)));
  return HWY_DYNAMIC_DISPATCH(MakeResample)(request, pool);
}

KernelOr PrepareSpread(const KernelRequest& request, ThreadPool& pool) {
  constexpr int64_t kLeastSlice = 8;
  const Layout& x = request.inputs[0];
  if (x.dtype != DType::kFloat32 || x.element_count() < kLeastSlice * request.inputs[1].dim(1)) {
    return Decline("it has no large slices of float32");
  }
  return HWY_DYNAMIC_DISPATCH(MakeSpread)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
