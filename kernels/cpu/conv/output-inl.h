// Takes the sums of a register tile through the rest of the epilogue and into the output.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_OUTPUT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_OUTPUT_INL_H_
#undef OPSERVE_CPU_CONV_OUTPUT_INL_H_
#else
#define OPSERVE_CPU_CONV_OUTPUT_INL_H_
#endif

#include "kernels/cpu/activation-inl.h"
#include "kernels/cpu/conv/geometry.h"
#include "kernels/cpu/conv/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// Sums are of type T, and already hold the bias, which is added last so that a large one swallows
// no term. The output and the residual have the same layout and `dtype`.
template <typename T>
class ConvOutput {
 public:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  ConvOutput(DType dtype, const Epilogue& epilogue, const KernelArgs& args)
      : dtype_(dtype),
        element_bytes_(ByteSize(dtype)),
        y_(args.output),
        residual_(EpilogueArgs(epilogue, args).residual),
        activator_(epilogue),
        is_plain_(!IsFloat16Bit(dtype) && residual_ == nullptr) {}

  // For each `i` below `count`, writes `lanes` lanes of `sums[i]` from element `place(i)` on.
  template <int kSize, typename Place>
  HWY_INLINE void Write(V (&sums)[kSize], int64_t count, int64_t lanes, Place place) const {
    if (is_plain_ && lanes == kLanes<D>) {
      T* const y = reinterpret_cast<T*>(y_);
      activator_.ApplyTo<kSize>([&](int i) HWY_ATTR -> V& { return sums[i]; });
      OPSERVE_UNROLL
      for (int i = 0; i < kSize && i < count; ++i) hn::StoreU(sums[i], D(), y + place(i));
      return;
    }
    // A copy, or taking the address would keep the tile out of registers.
    V spilled[kSize];
    int64_t places[kSize];
    OPSERVE_UNROLL
    for (int i = 0; i < kSize; ++i) {
      spilled[i] = sums[i];
      places[i] = place(i);
    }
    WriteAny(spilled, places, std::min<int64_t>(count, kSize), lanes);
  }

  // Writes `count` sums from element `place` on. A whole vector is readable after any of them.
  HWY_NOINLINE void WriteRun(const T* sums, int64_t count, int64_t place) const {
    VisitStored<T>(dtype_, [&, self = *this](auto stored) HWY_ATTR {
      const int64_t lanes = std::min(count, kLanes<D>);
      for (int64_t start = 0; start < count; start += lanes) {
        const int64_t i = std::min(start, count - lanes);
        self.WriteVector(stored, hn::LoadU(D(), sums + i), place + i, lanes);
      }
    });
  }

  // Whether sums need nothing but the activation and a store.
  bool is_plain() const { return is_plain_; }
  int64_t element_bytes() const { return element_bytes_; }
  const std::byte* address(int64_t place) const { return y_ + place * element_bytes_; }
  const Activator& activator() const { return activator_; }

 private:
  HWY_NOINLINE void WriteAny(const V* sums, const int64_t* places, int64_t count,
                             int64_t lanes) const {
    VisitStored<T>(dtype_, [&, self = *this](auto stored) HWY_ATTR {
      for (int64_t i = 0; i < count; ++i) self.WriteVector(stored, sums[i], places[i], lanes);
    });
  }

  // Its callers copy `*this` first, or each store would force the members to be read again.
  template <typename Stored>
  HWY_INLINE void WriteVector(std::type_identity<Stored>, V v, int64_t place, int64_t lanes) const {
    const D d;
    const bool is_whole = lanes == kLanes<D>;
    if (residual_ != nullptr) {
      const Stored* const from = reinterpret_cast<const Stored*>(residual_) + place;
      v = hn::Add(v, is_whole ? LoadWide(d, from) : LoadWideN(d, from, lanes));
    }
    activator_.ApplyTo<1>([&](int) HWY_ATTR -> V& { return v; });
    Stored* const to = reinterpret_cast<Stored*>(y_) + place;
    is_whole ? StoreNarrow(v, d, to) : StoreNarrowN(v, d, to, lanes);
  }

  DType dtype_;
  int64_t element_bytes_;
  std::byte* y_;
  const std::byte* residual_;
  Activator activator_;
  bool is_plain_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_OUTPUT_INL_H_
