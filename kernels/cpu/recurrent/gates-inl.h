// From a step's sums to its states, for some units of one sequence.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_RECURRENT_GATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_RECURRENT_GATES_INL_H_
#undef OPSERVE_CPU_RECURRENT_GATES_INL_H_
#else
#define OPSERVE_CPU_RECURRENT_GATES_INL_H_
#endif

#include "kernels/cpu/recurrent/activate-inl.h"
#include "kernels/cpu/recurrent/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::recurrent {

// Pointers are to the first of the units, in the first gate. The states are padded to whole panels.
template <typename T>
struct Gates {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  HWY_NOINLINE void Rnn() const {
    AddProducts<1>(0, next_hidden);
    Gate(0, next_hidden, 1);
  }

  HWY_NOINLINE void Lstm() const {
    HWY_ALIGN T values[kSumsPitch<T>];
    T *const input = values, *const forget = input + padded(), *const output = forget + padded();
    T* const fresh = output + padded();
    AddProducts<4>(0, input);
    AddProducts<4>(1, output);
    AddProducts<4>(2, forget);
    AddProducts<4>(3, fresh);
    if (peepholes != nullptr) {
      AddPeephole(0, input);
      AddPeephole(2, forget);
    }
    Gate(0, values, peepholes != nullptr ? 2 : 3);
    Gate(1, fresh, 1);
    const bool is_coupled = recurrence.couples_gates;
    ForEachVector([&, cell = cell](int64_t i) HWY_ATTR {
      const V kept = is_coupled ? OneLess(Load(input + i)) : Load(forget + i);
      const V next = hn::MulAdd(kept, Load(cell + i), hn::Mul(Load(input + i), Load(fresh + i)));
      Store(next, cell + i);
      Store(next, fresh + i);
    });
    if (peepholes != nullptr) {
      AddPeephole(1, output);
      Gate(0, output, 1);
    }
    Activate(activations[2], fresh, padded());
    Multiply(output, fresh, next_hidden);
  }

  HWY_NOINLINE void LinearBeforeResetGru() const {
    HWY_ALIGN T values[kSumsPitch<T>];
    T *const update = values, *const reset = update + padded();
    AddProducts<3>(0, update);
    AddProducts<3>(1, reset);
    Gate(0, values, 2);
    ForEachVector([&, *this](int64_t i) HWY_ATTR {
      V recalled = Sum<3>(2, i);
      if (reset_bias != nullptr) recalled = hn::Add(recalled, Part(reset_bias, 0, i));
      Store(hn::MulAdd(Load(reset + i), recalled, Part(products, 2, i)), next_hidden + i);
    });
    Blend(update);
  }

  // Any other GRU takes two passes, since its last gate's product reads all of the reset state.
  HWY_NOINLINE void GruReset() const {
    AddProducts<2>(0, cell);
    AddProducts<2>(1, factors);
    Gate(0, cell, 1);
    Gate(0, factors, 1);
    Multiply(factors, hidden, factors);
  }

  HWY_NOINLINE void GruBlend() const {
    ForEachVector([*this](int64_t i) HWY_ATTR {
      Store(hn::Add(Sum<1>(0, i), Part(products, 2, i)), next_hidden + i);
    });
    Blend(cell);
  }

  const Recurrence& recurrence;
  const GateActivation* activations;
  int64_t count, units;
  const T *sums, *products;
  const T *peepholes, *reset_bias, *scales;  // Or null.
  T state_scale;
  const T* hidden;
  T *next_hidden, *factors;
  T* cell;  // A GRU of two passes keeps its update gate there.

 private:
  static constexpr int64_t kWidth = kPanelWidth<T>;

  static HWY_INLINE V Load(const T* from) { return hn::Load(D(), from); }
  static HWY_INLINE void Store(V v, T* to) { hn::Store(v, D(), to); }
  static HWY_INLINE V OneLess(V v) { return hn::Sub(hn::Set(D(), 1), v); }

  HWY_INLINE int64_t padded() const { return (count + kWidth - 1) & -kWidth; }

  // A vector's store may alias anything, so a visitor holds copies of the fields that it reads.
  HWY_INLINE void ForEachVector(auto visit) const {
    for (int64_t i = 0, end = padded(); i < end; i += kWidth) {
      visit(i);
      visit(i + kLanes<D>);
    }
  }

  // Of an operand with `units` values for each gate, which is not padded.
  HWY_INLINE V Part(const T* operand, int gate, int64_t i) const {
    if (HWY_LIKELY(i + kLanes<D> <= count)) return hn::LoadU(D(), operand + gate * units + i);
    return i < count ? hn::LoadN(D(), operand + gate * units + i, count - i) : hn::Zero(D());
  }

  // The pass has kGates gates.
  template <int kGates>
  HWY_INLINE V Sum(int gate, int64_t i) const {
    return Load(sums + (i & -kWidth) * kGates + gate * kWidth + (i & (kWidth - 1)));
  }

  template <int kGates>
  HWY_INLINE void AddProducts(int gate, T* totals) const {
    if (kGates < 4 || HWY_LIKELY(scales == nullptr)) {
      return ForEachVector([=, *this](int64_t i) HWY_ATTR {
        Store(hn::Add(Sum<kGates>(gate, i), Part(products, gate, i)), totals + i);
      });
    }
    ForEachVector([=, *this](int64_t i) HWY_ATTR {
      const V scale = hn::Mul(hn::Set(D(), state_scale), Part(scales, gate, i));
      Store(hn::MulAdd(Sum<kGates>(gate, i), scale, Part(products, gate, i)), totals + i);
    });
  }

  HWY_NOINLINE void AddPeephole(int gate, T* totals) const {
    ForEachVector([=, *this](int64_t i) HWY_ATTR {
      Store(hn::MulAdd(Part(peepholes, gate, i), Load(cell + i), Load(totals + i)), totals + i);
    });
  }

  // Clips and activates the totals of adjacent gates.
  HWY_INLINE void Gate(int activation, T* totals, int gates) const {
    const int64_t size = gates * padded();
    if (HWY_UNLIKELY(recurrence.clip < HUGE_VAL)) {
      const V clip = hn::Set(D(), static_cast<T>(recurrence.clip));
      for (int64_t i = 0; i < size; i += kLanes<D>) {
        Store(MinOrNan(MaxOrNan(Load(totals + i), hn::Neg(clip)), clip), totals + i);
      }
    }
    Activate(activations[activation], totals, size);
  }

  HWY_INLINE void Multiply(const T* a, const T* b, T* result) const {
    ForEachVector([=](int64_t i)
                      HWY_ATTR { Store(hn::Mul(Load(a + i), Load(b + i)), result + i); });
  }

  // The next hidden state holds the totals of the last gate.
  HWY_INLINE void Blend(const T* update) const {
    Gate(1, next_hidden, 1);
    ForEachVector([update, hidden = hidden, next = next_hidden](int64_t i) HWY_ATTR {
      const V kept = hn::Mul(Load(update + i), Load(hidden + i));
      Store(hn::MulAdd(OneLess(Load(update + i)), Load(next + i), kept), next + i);
    });
  }
};

}  // namespace opserve::cpu::HWY_NAMESPACE::recurrent
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_RECURRENT_GATES_INL_H_
