// Runs Code on a thread's few consecutive elements. Every thread takes the same steps, so the
// branches never diverge, and their cost is shared by the lanes. For .cu files.
//
// A machine M has M::Lanes, a vector of M::kLanes values of type M::Lane, and these members:
//   kMinBlocks    for __launch_bounds__: with no such goal, ptxas spills to fit more blocks
//   FromBits      a lane from the bits that the assembler gave it
//   Read, Write   lanes from and to a tensor of some format
//   Apply         one step, with its rounding; it calls `third()` only for a third operand
//   Compute       the same for a function that is known when it is compiled
//   Combine       one step of a reduction, with no rounding
//   Divide        a sum by its count
#pragma once

#include "kernels/cuda/program/float_machine.h"
#include "kernels/cuda/program/general_machine.h"

namespace opserve::cuda {

template <typename Visitor>
decltype(auto) VisitMachine(Machine machine, Visitor&& visitor) {
  if (machine == Machine::kFloat) return visitor(std::type_identity<FloatMachine>{});
  return visitor(std::type_identity<GeneralMachine>{});
}

// Each thread's slots, in dynamic shared memory. Neighbouring threads' vectors are neighbours
// there, so no bank is asked twice.
template <typename M>
class Slots {
 public:
  __host__ __device__ static constexpr size_t BytesFor(int slots) {
    return sizeof(typename M::Lanes) * Code::kThreads * slots;
  }

  static __device__ __forceinline__ void Save(int slot, const typename M::Lanes& x) {
    const Parts parts = BitCast<Parts>(x);
#pragma unroll
    for (int i = 0; i < kParts; ++i) At(slot, i, threadIdx.x) = parts[i];
  }

  static __device__ __forceinline__ typename M::Lanes Recall(int slot, int thread) {
    Parts parts;
#pragma unroll
    for (int i = 0; i < kParts; ++i) parts[i] = At(slot, i, thread);
    return BitCast<typename M::Lanes>(parts);
  }

 private:
  static constexpr int kParts = sizeof(typename M::Lanes) / sizeof(uint4);
  using Parts = Vector<uint4, kParts>;

  static __device__ uint4& At(int slot, int part, int thread) {
    return DynamicShared<uint4>()[(slot * kParts + part) * Code::kThreads + thread];
  }
};

template <typename M>
__device__ __forceinline__ typename M::Lanes Splat(uint64_t bits) {
  typename M::Lanes lanes;
#pragma unroll
  for (int i = 0; i < M::kLanes; ++i) lanes[i] = M::FromBits(bits);
  return lanes;
}

// An evaluator computes a program's values. This one takes any code, and source.h writes others,
// for one program each. `read(input, format, is_dense)` gives an input's values.
template <typename M>
struct Interpreter {
  using Machine = M;

  static __device__ Format ResultFormat(Format at_run_time) { return at_run_time; }

  template <typename Reader>
  static __device__ __forceinline__ typename M::Lanes Evaluate(const Code& code,
                                                               const Reader& read) {
    typename M::Lanes x = Splat<M>(0);
#pragma unroll 1
    for (int i = 0; i < code.step_count; ++i) {
      const Step& step = code.steps[i];
      typename M::Lanes y = x;
      if (step.source == Step::Source::kInput) {
        y = read(step.index, code.inputs[step.index].format, /*is_dense=*/false);
      } else if (step.source == Step::Source::kSlot) {
        y = Slots<M>::Recall(step.index, threadIdx.x);
      } else if (step.source == Step::Source::kConstant) {
        y = Splat<M>(step.constant);
      }
      if (step.opcode == Opcode::kInput || step.swapped) {
        const typename M::Lanes operand = y;
        y = x;
        x = operand;
      }
      if (step.opcode != Opcode::kInput) {
        M::Apply(step, x, y, [&] { return Slots<M>::Recall(step.third_slot, threadIdx.x); });
      }
      if (step.save_to != Step::kNoSlot) Slots<M>::Save(step.save_to, x);
    }
    return x;
  }
};

// Reads the elements from number `first` on. Lanes past the last element get the values of others,
// so an input may be read as dense only where there are no such lanes.
template <typename M>
struct ElementReader {
  __device__ __forceinline__ typename M::Lanes operator()(int index, Format format,
                                                          bool is_dense) const {
    const Code::Input& input = code.inputs[index];
    return M::Read(input.data, format,
                   is_dense ? DensePlaces<M::kLanes>(first)
                            : FindPlaces<M::kLanes>(first, code.walks, input.walk));
  }

  const Code& code;
  uint32_t first;
};

template <typename Evaluator>
__device__ __forceinline__ auto EvaluateAt(const Code& code, uint32_t first) {
  return Evaluator::Evaluate(code, ElementReader<typename Evaluator::Machine>{code, first});
}

}  // namespace opserve::cuda
