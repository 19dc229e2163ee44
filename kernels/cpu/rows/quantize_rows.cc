// Each step rounds as the composite's body does.

#include "kernels/cpu/rows/quantize_rows.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows/quantize_rows.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

// From the least to the largest of the values and 0, or NaN if they hold one.
std::pair<float, float> RangeOf(const float* row, int64_t size) {
  const D d;
  V low = hn::Zero(d), high = low;
  auto has_nan = hn::MaskFalse(d);
  const auto take = [&](V a, V b) HWY_ATTR {
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    has_nan = hn::Or(has_nan, hn::IsEitherNaN(a, b));
  };
  int64_t i = 0;
  for (; i + 2 * kLanes<D> <= size; i += 2 * kLanes<D>) {
    take(hn::LoadU(d, row + i), hn::LoadU(d, row + i + kLanes<D>));
  }
  for (; i < size; i += kLanes<D>) take(hn::LoadN(d, row + i, size - i), hn::Zero(d));
  if (!hn::AllFalse(d, has_nan)) return {NAN, NAN};
  return {hn::ReduceMin(d, low), hn::ReduceMax(d, high)};
}

HWY_INLINE auto Saturated(V steps) {
  const D d;
  const V positive = hn::IfThenElseZero(hn::Gt(steps, hn::Zero(d)), steps);
  return hn::ConvertInRangeTo(hn::RebindToSigned<D>(), hn::Min(positive, hn::Set(d, UINT8_MAX)));
}

void QuantizeRow(const float* row, int64_t size, uint8_t* bytes, float& scale,
                 uint8_t& zero_point) {
  const D d;
  const auto [low, high] = RangeOf(row, size);
  scale = low == high ? 1 : (high - low) / UINT8_MAX;
  zero_point = hn::GetLane(Saturated(hn::Round(hn::Set(d, -low / scale))));
  const V divisor = hn::Set(d, scale), zero = hn::Set(d, zero_point);
  const auto quantized = [&](V x) HWY_ATTR {
    return Saturated(hn::Add(hn::Round(hn::Div(x, divisor)), zero));
  };
  int64_t i = 0;
  for (; i + 4 * kLanes<D> <= size; i += 4 * kLanes<D>) {
    const auto part = [&](int n)
                          HWY_ATTR { return quantized(hn::LoadU(d, row + i + n * kLanes<D>)); };
    hn::StoreU(JoinedBytes<uint8_t>(part(0), part(1), part(2), part(3)),
               hn::Repartition<uint8_t, D>(), bytes + i);
  }
  for (const hn::Rebind<uint8_t, D> narrow; i < size; i += kLanes<D>) {
    hn::StoreN(hn::DemoteTo(narrow, quantized(hn::LoadN(d, row + i, size - i))), narrow, bytes + i,
               size - i);
  }
}

auto RowQuantizer() { return QuantizeRow; }

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(RowQuantizer);

KernelOr PrepareQuantizeRows(const KernelRequest& request, ThreadPool& pool) {
  constexpr int64_t kLongRow = 1 << 18;
  const int64_t size = request.output.dim(-1), rows = request.output.element_count() / size;
  if (size > kLongRow && rows < pool.thread_count()) return Decline("it has a few long rows");
  const auto quantize = HWY_DYNAMIC_DISPATCH(RowQuantizer)();
  return MakeKernel(
      KernelSpec::RowMajor("quantised rows", request), [=, &pool](const KernelArgs& args, Stream&) {
        auto* const scales = reinterpret_cast<float*>(args.extra_outputs[0]);
        auto* const zero_points = reinterpret_cast<uint8_t*>(args.extra_outputs[1]);
        pool.ParallelFor(rows, 20 + 0.25 * size, [&](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            quantize(args.input<float>(0) + row * size, size,
                     args.output_as<uint8_t>() + row * size, scales[row], zero_points[row]);
          }
        });
        return absl::OkStatus();
      });
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
