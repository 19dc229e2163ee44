// The formulas follow the composites' bodies, so that they agree on NaN, infinities and overflow.
#include "kernels/cpu/rows/rows.h"

#include "kernels/backend/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows/rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/rows/block-inl.h"
#include "kernels/cpu/rows/transposed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::rows {
namespace {

using Function = RowProblem::Function;

// Powers are scaled by 2 to this, so that none is subnormal, which is slow and takes a further
// step.
constexpr int kHeadroom = 64;

// e^x * 2^kHeadroom, for x <= 0 or NaN.
HWY_INLINE Floats ScaledExp(Floats x) {
  const math::Exponential e = math::SplitExponential(x);
  const Floats scale = math::PowerOfTwo(hn::Add(e.exponent, hn::Set(math::IntTag(), kHeadroom)));
  return hn::IfThenZeroElse(hn::Lt(x, All(-104)), hn::MulAdd(e.fraction, scale, scale));
}

template <typename Rows>
HWY_INLINE PerRow Largest(const Rows& block) {
  return block.template Fold<Max>([](auto at) OPSERVE_PER_VECTOR { return at.x(); });
}

template <typename Rows>
HWY_INLINE void Softmax(const Rows& block) {
  const PerRow sums = block.template Fold<Sum>(
      [](auto at, Floats max) OPSERVE_PER_VECTOR {
        const Floats power = ScaledExp(hn::Sub(at.x(), max));
        at.Keep(power);
        return power;
      },
      Largest(block));
  block.Write([](auto at, Floats inverse)
                  OPSERVE_PER_VECTOR { return hn::Mul(at.kept(), inverse); },
              PerRow(hn::Div(All(1), sums.vector())));
}

template <typename Rows>
HWY_INLINE void LogSoftmax(const Rows& block) {
  const PerRow maxima = Largest(block);
  const PerRow sums = block.template Fold<Sum>(
      [](auto at, Floats max) OPSERVE_PER_VECTOR { return ScaledExp(hn::Sub(at.x(), max)); },
      maxima);
  const Floats unscale = math::PowerOfTwo(hn::Set(math::IntTag(), -kHeadroom));
  block.Write([](auto at, Floats max, Floats log_sum)
                  OPSERVE_PER_VECTOR { return hn::Sub(hn::Sub(at.x(), max), log_sum); },
              maxima, PerRow(math::Log(hn::Mul(sums.vector(), unscale))));
}

// Values are measured from a pivot, which makes equal ones exactly 0: the first value, held to the
// least magnitude.
struct Statistics {
  PerRow pivots, offsets, inverse_deviations;
};

template <typename Rows>
HWY_INLINE Statistics StatisticsOf(const Rows& block, const RowProblem& problem) {
  const Floats size = All(static_cast<float>(problem.size));
  const PerRow first = block.First();
  const PerRow least =
      block.template Fold<Min>([](auto at) OPSERVE_PER_VECTOR { return hn::Abs(at.x()); });
  const PerRow pivots(hn::CopySignToAbs(least.vector(), first.vector()));
  const PerRow sums = block.template Fold<Sum>(
      [](auto at, Floats pivot) OPSERVE_PER_VECTOR { return hn::Sub(at.x(), pivot); }, pivots);
  const PerRow offsets(hn::Div(sums.vector(), size));
  const PerRow squares = block.template Fold<Sum>(
      [](auto at, Floats pivot, Floats offset) OPSERVE_PER_VECTOR {
        const Floats centred = hn::Sub(hn::Sub(at.x(), pivot), offset);
        return hn::Mul(centred, centred);
      },
      pivots, offsets);
  const Floats variances = hn::Div(squares.vector(), size);
  return {pivots, offsets,
          PerRow(hn::Div(All(1), hn::Sqrt(hn::Add(variances, All(problem.epsilon)))))};
}

// The block starts at row `row`.
template <typename T, typename Rows>
HWY_INLINE void LayerNorm(const Rows& block, int64_t row, const RowProblem& problem,
                          const RowOperands& operands) {
  const auto [pivots, offsets, inverses] = StatisticsOf(block, problem);
  if (operands.mean != nullptr) {
    block.Store(hn::Add(offsets.vector(), pivots.vector()), operands.mean + row);
    block.Store(inverses.vector(), operands.inverse_deviation + row);
  }
  const auto *scale = static_cast<const T*>(operands.scale),
             *bias = static_cast<const T*>(operands.bias);
  block.Write(
      [scale, bias](auto at, Floats pivot, Floats offset, Floats inverse) OPSERVE_PER_VECTOR {
        const Floats normal = hn::Mul(hn::Sub(hn::Sub(at.x(), pivot), offset), inverse);
        // Adding -0 keeps the sign of a zero.
        return hn::MulAdd(normal, at.Load(scale), bias != nullptr ? at.Load(bias) : All(-0.0f));
      },
      pivots, offsets, inverses);
}

template <typename T, typename Rows>
HWY_INLINE void RmsNorm(const Rows& block, const RowProblem& problem, const RowOperands& operands) {
  const PerRow squares =
      block.template Fold<Sum>([](auto at) OPSERVE_PER_VECTOR { return hn::Mul(at.x(), at.x()); });
  const Floats means = hn::Div(squares.vector(), All(static_cast<float>(problem.size)));
  block.Write([scale = static_cast<const T*>(operands.scale)](auto at, Floats inverse)
                  OPSERVE_PER_VECTOR { return hn::Mul(hn::Mul(at.x(), inverse), at.Load(scale)); },
              PerRow(hn::Div(All(1), hn::Sqrt(hn::Add(means, All(problem.epsilon))))));
}

template <typename T, typename Rows>
HWY_INLINE void Normalize(const Rows& block, int64_t row, const RowProblem& problem,
                          const RowOperands& operands) {
  switch (problem.function) {
    case Function::kSoftmax: return Softmax(block);
    case Function::kLogSoftmax: return LogSoftmax(block);
    case Function::kLayerNorm: return LayerNorm<T>(block, row, problem, operands);
    default: return RmsNorm<T>(block, problem, operands);
  }
}

template <typename T>
void MeasureRows(const RowProblem& problem, const BlockShape& shape, const RowOperands& operands,
                 int64_t begin, int64_t end, std::byte* scratch, ThreadPool& pool) {
  for (int64_t row = begin; row < end; row += shape.rows) {
    T* const x =
        const_cast<T*>(static_cast<const T*>(operands.x)) + row * problem.size;  // No pass writes.
    const Block<T> block(shape, x, x, end - row, scratch, pool);
    const auto [pivots, offsets, inverses] = StatisticsOf(block, problem);
    const Floats offset = offsets.vector();
    block.Store(hn::IfThenElse(hn::IsNaN(offset), offset, pivots.vector()),
                static_cast<float*>(operands.y) + row);
    block.Store(offset, operands.mean + row);
    block.Store(inverses.vector(), operands.inverse_deviation + row);
  }
}

template <typename T>
void RunRows(const RowProblem& problem, const BlockShape& shape, const RowOperands& operands,
             int64_t begin, int64_t end, std::byte* scratch, ThreadPool& pool) {
  if (problem.function == Function::kStatistics) {
    return MeasureRows<T>(problem, shape, operands, begin, end, scratch, pool);
  }
  const auto* x = static_cast<const T*>(operands.x);
  auto* y = static_cast<T*>(operands.y);
  const int64_t size = problem.size;
  if (size > TransposedTile<T>::kMaxSize) {
    for (int64_t row = begin; row < end; row += shape.rows) {
      Normalize<T>(Block<T>(shape, x + row * size, y + row * size, end - row, scratch, pool), row,
                   problem, operands);
    }
    return;
  }
  for (int64_t row = begin; row < end; row += TransposedTile<T>::kRows) {
    TransposedTile<T> tile(x + row * size, size, end - row);
    for (int64_t i = 0; i < tile.rows(); i += kWidth)
      Normalize<T>(tile.LanesFrom(i), row + i, problem, operands);
    tile.WriteTo(y + row * size);
  }
}

}  // namespace

std::unique_ptr<Kernel> MakeRowKernel(const RowProblem& problem, const KernelRequest& request,
                                      ThreadPool& pool) {
  const auto run = problem.dtype == DType::kFloat32   ? RunRows<float>
                   : problem.dtype == DType::kFloat16 ? RunRows<Float16>
                                                      : RunRows<BFloat16>;
  const BlockShape shape(problem.size, /*keeps=*/problem.function == Function::kSoftmax);
  // Threads share each of a few long rows. Otherwise a row stays with one thread, and in its cache.
  const bool shares_rows = shape.segments > 1 && problem.rows < pool.thread_count();
  KernelSpec spec = KernelSpec::RowMajor("fused rows", request);
  spec.scratch_bytes = (shares_rows ? 1 : pool.thread_count()) * shape.scratch_bytes();
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    const RowOperands operands = RowOperandsOf(args);
    const auto run_range = [&](int64_t begin, int64_t end, int worker) {
      run(problem, shape, operands, begin, end, args.scratch + worker * shape.scratch_bytes(),
          pool);
    };
    if (shares_rows) {
      run_range(0, problem.rows, 0);
    } else {
      pool.ParallelFor(problem.rows,
                       static_cast<double>(problem.size + kWidth) * 3 * kElementNanoseconds,
                       run_range);
    }
    return absl::OkStatus();
  });
}

}  // namespace opserve::cpu::HWY_NAMESPACE::rows

namespace opserve::cpu::HWY_NAMESPACE {
using rows::MakeRowKernel;  // Where HWY_EXPORT looks for it.
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeRowKernel);

KernelOr PrepareRows(const KernelRequest& request, ThreadPool& pool) {
  ASSIGN_OR_RETURN(const RowProblem problem, RowProblemOf(request));
  return HWY_DYNAMIC_DISPATCH(MakeRowKernel)(problem, request, pool);
}

}  // namespace opserve::cpu
#endif
