// From a step's sums to its states, for some units of one sequence.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_RECURRENT_GATES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_RECURRENT_GATES_INL_H_
#undef OPSERVE_CPU_RECURRENT_GATES_INL_H_
#else
#define OPSERVE_CPU_RECURRENT_GATES_INL_H_
#endif

#include "kernels/backend/recurrent_problem.h"
#include "kernels/cpu/program/math-inl.h"
#include "kernels/cpu/recurrent/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::recurrent {

// Pointers are to the first of the units, in the first gate. The states are padded to whole panels.
template <typename T>
struct Gates {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  using Kind = GateActivation::Kind;

  HWY_NOINLINE void Rnn() const {
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) {
      Store(Gate<Kind::kTanh>(0, Total<1>(unit, 0)), next_hidden + unit);
    }
  }

  // Each loop of several functions has independent ones, so that their latencies overlap.
  HWY_NOINLINE void Lstm() const {
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) {
      const V before = Load(cell + unit), input = LstmGate(unit, 0, before);
      const V forget = recurrence.couples_gates ? OneLess(input) : LstmGate(unit, 2, before);
      const V fresh = Gate<Kind::kTanh>(1, Total<4>(unit, 3));
      Store(hn::MulAdd(forget, before, hn::Mul(input, fresh)), cell + unit);
    }
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) {
      const V after = Load(cell + unit);
      Store(hn::Mul(LstmGate(unit, 1, after), Activate<Kind::kTanh>(activations[2], after)),
            next_hidden + unit);
    }
  }

  HWY_NOINLINE void LinearBeforeResetGru() const {
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) {
      V recalled = Sum<3>(unit, 2);
      if (reset_bias != nullptr) recalled = hn::Add(recalled, Part(reset_bias, unit, 0));
      Store(Gate<Kind::kSigmoid>(0, Total<3>(unit, 0)), cell + unit);
      Store(hn::Mul(Gate<Kind::kSigmoid>(0, Total<3>(unit, 1)), recalled), next_hidden + unit);
    }
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) Blend(unit, Load(next_hidden + unit));
  }

  // Any other GRU takes two passes, since its last gate's product reads all of the reset state.
  HWY_NOINLINE void GruReset() const {
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) {
      Store(Gate<Kind::kSigmoid>(0, Total<2>(unit, 0)), cell + unit);
      Store(hn::Mul(Gate<Kind::kSigmoid>(0, Total<2>(unit, 1)), Load(hidden + unit)),
            factors + unit);
    }
  }

  HWY_NOINLINE void GruBlend() const {
    for (int64_t unit = 0; unit < count; unit += kLanes<D>) Blend(unit, Sum<1>(unit, 0));
  }

  const Recurrence& recurrence;
  const GateActivation* activations;
  int64_t count, units;
  const T *sums, *products;
  const T *peepholes, *reset_bias, *scales;  // Or null.
  T state_scale;
  const T* hidden;
  T *next_hidden, *factors;
  T* cell;  // A GRU keeps its update gate there.

 private:
  static HWY_INLINE V Load(const T* from) { return hn::Load(D(), from); }
  static HWY_INLINE void Store(V v, T* to) { hn::Store(v, D(), to); }
  static HWY_INLINE V OneLess(V v) { return hn::Sub(hn::Set(D(), 1), v); }

  static HWY_NOINLINE V ActivateAny(const GateActivation& activation, V x) {
    if (activation.kind == Kind::kRelu) return MaxOrNan(x, hn::Zero(D()));
    HWY_ALIGN T lanes[kLanes<D>];
    Store(x, lanes);
    for (T& lane : lanes) lane = activation(lane);
    return Load(lanes);
  }

  // kUsual is the kind that nearly all models have in this place.
  template <Kind kUsual>
  static HWY_INLINE V Activate(const GateActivation& activation, V x) {
    if constexpr (std::is_same_v<T, float>) {
      if (HWY_LIKELY(activation.kind == kUsual)) {
        return kUsual == Kind::kSigmoid ? math::Sigmoid(x) : math::Tanh(x);
      }
    }
    return ActivateAny(activation, x);
  }

  template <Kind kUsual>
  HWY_INLINE V Gate(int activation, V x) const {
    if (HWY_UNLIKELY(recurrence.clip < HUGE_VAL)) {
      const V clip = hn::Set(D(), static_cast<T>(recurrence.clip));
      x = MinOrNan(MaxOrNan(x, hn::Neg(clip)), clip);
    }
    return Activate<kUsual>(activations[activation], x);
  }

  // Of an operand with `units` values for each gate, which is not padded.
  HWY_INLINE V Part(const T* operand, int64_t unit, int gate) const {
    const T* const first = operand + gate * units;
    return LoadWideBefore(D(), first + unit, first + count);
  }

  // The pass has kGates gates.
  template <int kGates>
  HWY_INLINE V Sum(int64_t unit, int gate) const {
    constexpr int64_t kWidth = kPanelWidth<T>;
    return Load(sums + (unit & -kWidth) * kGates + gate * kWidth + (unit & (kWidth - 1)));
  }

  template <int kGates>
  HWY_INLINE V Total(int64_t unit, int gate) const {
    const V sum = Sum<kGates>(unit, gate), x = Part(products, unit, gate);
    if (kGates < 4 || HWY_LIKELY(scales == nullptr)) return hn::Add(sum, x);
    return hn::MulAdd(sum, hn::Mul(hn::Set(D(), state_scale), Part(scales, unit, gate)), x);
  }

  HWY_INLINE V LstmGate(int64_t unit, int gate, V seen) const {
    V total = Total<4>(unit, gate);
    if (HWY_UNLIKELY(peepholes != nullptr)) {
      total = hn::MulAdd(Part(peepholes, unit, gate), seen, total);
    }
    return Gate<Kind::kSigmoid>(0, total);
  }

  HWY_INLINE void Blend(int64_t unit, V recalled) const {
    const V fresh = Gate<Kind::kTanh>(1, hn::Add(Part(products, unit, 2), recalled));
    const V update = Load(cell + unit);
    Store(hn::MulAdd(OneLess(update), fresh, hn::Mul(update, Load(hidden + unit))),
          next_hidden + unit);
  }
};

}  // namespace opserve::cpu::HWY_NAMESPACE::recurrent
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_RECURRENT_GATES_INL_H_
