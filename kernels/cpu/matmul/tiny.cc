#include "kernels/cpu/matmul/tiny.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/tiny.cc"
#include <hwy/foreach_target.h>  // Must precede the per-target headers.

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

// With the columns known here, a row of the result stays in registers.
template <int64_t kColumns>
void Multiply(int64_t rows, int64_t depth, const KernelArgs& args, int64_t begin, int64_t end) {
  const float* a = args.input<float>(0) + begin * rows * depth;
  const float* b = args.input<float>(1) + begin * depth * kColumns;
  float* result = args.output_as<float>() + begin * rows * kColumns;
  for (int64_t matrix = begin; matrix < end; ++matrix, b += depth * kColumns) {
    for (int64_t row = 0; row < rows; ++row, a += depth, result += kColumns) {
      std::array<float, kColumns> sums{};
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < kColumns; ++i) sums[i] += a[k] * b[k * kColumns + i];
      }
      std::memcpy(result, sums.data(), sizeof(sums));
    }
  }
}

KernelOr MakeTinyMatMuls(const KernelRequest& request, ThreadPool& pool) {
  constexpr std::array kByColumns = {Multiply<1>, Multiply<2>, Multiply<3>, Multiply<4>,
                                     Multiply<5>, Multiply<6>, Multiply<7>, Multiply<8>};
  constexpr int64_t kMaxSide = std::ssize(kByColumns), kMinMatrices = 64;
  const Layout &a = request.inputs[0], &b = request.inputs[1];
  const int64_t rows = a.dim(-2), depth = a.dim(-1), columns = b.dim(-1);
  const int64_t count = request.output.element_count() / (rows * columns);
  const bool is_plain = request.inputs.size() == 2 && a.dtype == DType::kFloat32 &&
                        b.dtype == a.dtype && request.output.dtype == a.dtype &&
                        !std::get<prim::MatMul>(request.primitive).epilogue.is_activated();
  if (!is_plain || std::max({rows, depth, columns}) > kMaxSide || count < kMinMatrices ||
      a.element_count() != count * rows * depth || b.element_count() != count * depth * columns) {
    return Decline("it is no batch of tiny matrices");
  }
  return MakeKernel(
      KernelSpec::RowMajor("tiny products", request),
      [=, &pool, multiply = kByColumns[columns - 1]](const KernelArgs& args, Stream&) {
        pool.ParallelFor(
            count, static_cast<double>(rows * depth),
            [&](int64_t begin, int64_t end, int) { multiply(rows, depth, args, begin, end); });
        return absl::OkStatus();
      });
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeTinyMatMuls);

KernelOr PrepareTinyMatMuls(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeTinyMatMuls)(request, pool);
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
