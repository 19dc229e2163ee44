// Takes vectors of columns, or of channels, through the epilogue and into a float32 output.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_GEMM_OUTPUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_GEMM_OUTPUT_INL_H_
#undef OPSERVE_CPU_GEMM_OUTPUT_INL_H_
#else
#define OPSERVE_CPU_GEMM_OUTPUT_INL_H_
#endif

#include "kernels/cpu/activation-inl.h"
#include "kernels/cpu/epilogue_args.h"
#include "kernels/cpu/matmul/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// Keep a copy in a local, or each store would force the members to be read again.
class GemmOutput {
 public:
  GemmOutput(const Epilogue& epilogue, const KernelArgs& args)
      : y_(args.output_as<float>()),
        bias_(reinterpret_cast<const float*>(EpilogueArgs(epilogue, args).bias)),
        residual_(reinterpret_cast<const float*>(EpilogueArgs(epilogue, args).residual)),
        activator_(epilogue) {}

  // For a sum made in several passes. The epilogue waits for the last: a large bias or residual
  // would swallow the terms that came after it.
  GemmOutput ForPass(bool is_last) const {
    GemmOutput pass = *this;
    if (is_last) return pass;
    pass.bias_ = pass.residual_ = nullptr;
    pass.activator_ = Activator();
    return pass;
  }

  // What the passes so far have left in the output.
  HWY_INLINE FloatVector PartialSum(int64_t place, int64_t lanes) const {
    return Load(y_ + place, lanes);
  }

  // In the output, and in the residual if there is one.
  std::array<const float*, 2> AddressesOf(int64_t place) const {
    return {y_ + place, (residual_ != nullptr ? residual_ : y_) + place};
  }

  template <int kVectors>
  HWY_INLINE void Fetch(int64_t place) const {
    Prefetch<kVectors * sizeof(FloatVector)>(y_ + place);
    if (residual_ != nullptr) Prefetch<kVectors * sizeof(FloatVector)>(residual_ + place);
  }

  // Vector `i` of a row has `lanes(i)` lanes, starts at `column(i)`, and goes to `place(row, i)`.
  template <int kRows, int kVectors, typename Lanes, typename Column, typename Place>
  HWY_INLINE void Write(FloatVector (&sums)[kRows][kVectors], Lanes lanes, Column column,
                        Place place) const {
    const Floats d;
    const auto for_each = [&](auto step) HWY_ATTR {
      OPSERVE_UNROLL
      for (int n = 0; n < kRows * kVectors; ++n)
        step(sums[n / kVectors][n % kVectors], n / kVectors, n % kVectors);
    };
    if (bias_ != nullptr) {
      for_each([&](FloatVector& sum, int, int i)
                   HWY_ATTR { sum = hn::Add(sum, Load(bias_ + column(i), lanes(i))); });
    }
    if (residual_ != nullptr) {
      for_each([&](FloatVector& sum, int row, int i)
                   HWY_ATTR { sum = hn::Add(sum, Load(residual_ + place(row, i), lanes(i))); });
    }
    activator_.ApplyTo<kRows * kVectors>(
        [&](int n) HWY_ATTR -> FloatVector& { return sums[n / kVectors][n % kVectors]; });
    for_each([&](FloatVector& sum, int row, int i) HWY_ATTR {
      float* const to = y_ + place(row, i);
      lanes(i) >= kFloatLanes ? hn::StoreU(sum, d, to) : hn::StoreN(sum, d, to, lanes(i));
    });
  }

 private:
  HWY_INLINE static FloatVector Load(const float* from, int64_t lanes) {
    return lanes >= kFloatLanes ? hn::LoadU(Floats(), from) : hn::LoadN(Floats(), from, lanes);
  }

  float* y_;
  const float *bias_, *residual_;
  Activator activator_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_GEMM_OUTPUT_INL_H_
