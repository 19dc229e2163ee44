// The primitives: all that passes and back ends know of. Ops lower to them.
//
// Attributes are resolved: paddings are explicit and axes are never negative. Shapes are logical,
// with channels on axis 1; how they lie in memory is a matter of strides, settled later. Unless a
// primitive says otherwise, it has one result, which shares a dtype with its inputs. Sums of 16-bit
// floats are kept in float32 and rounded once.
//
// Each primitive states its Traits, and its Fields() ties all that tells two of its kind apart.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <variant>

#include "kernels/core/tensor.h"
#include "kernels/ir/program.h"
#include "kernels/ir/special_function.h"

namespace opserve {

// The first result of a node: its index in the graph.
using Value = int;
using Values = absl::InlinedVector<Value, 4>;
using Types = std::vector<TensorType>;
// The network's nodes whose work something does, ascending.
using Origins = absl::InlinedVector<int, 4>;

// A window that slides over the spatial axes: those after the first two. Each member has one entry
// per spatial axis, and there are two or three. Output cell `o` reads, through tap `t`, input cell
// `o * stride + t * dilation - pad_before`.
struct Window {
  Dims size, stride, dilation, pad_before, pad_after;

  int rank() const { return static_cast<int>(size.size()); }
  // How many input cells lie from the first tap to the last.
  int64_t span(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  auto Fields() const { return std::tie(size, stride, dilation, pad_before, pad_after); }
};

// What follows a convolution or a matmul, before its one rounding:
// `activation(sum + bias + residual)`. The two are further inputs, in that order, after the others,
// and have the result's dtype.
struct Epilogue {
  // An activation leaves room for the two casts that ActivationOn may add.
  static constexpr int kMaxInstructions = Program::kMaxInstructions - 2;

  bool bias = false;      // A vector along the channels; for a matmul, along the columns.
  bool residual = false;  // Of the output's shape.
  // Empty, or for floats a program of one input with no casts. It is computed in the dtype of the
  // sum, whichever float dtype its instructions name.
  Program activation;

  auto Fields() const { return std::tie(bias, residual, activation); }

  bool is_activated() const { return !activation.instructions.empty(); }
  // Whether the activation is that one function.
  bool ActivationIs(Opcode opcode) const {
    return activation.instructions.size() == 2 && activation.instructions[1].opcode == opcode;
  }
  bool rectifies() const { return ActivationIs(Opcode::kRelu) || ActivationIs(Opcode::kRelu6); }
  // Whether the activation is none, or one that kernels apply in registers. They leave any other
  // to their back end's interpreter.
  bool is_simple() const {
    return !is_activated() || rectifies() || ActivationIs(Opcode::kHardSwish);
  }

  // The activation, as a program that reads and writes sums that are stored as `dtype`.
  Program ActivationOn(DType dtype) const;
};

// What the compiler knows of every primitive.
struct Traits {
  enum class Work {
    kLeaf,
    kView,         // It changes only strides, so no back end sees it.
    kElementwise,  // It runs a Program, so it fuses, and is cheap to compute again.
    kLinear,       // About one pass over its operands.
    kSuperlinear,  // It may read each element many times.
    kContraction,  // Sums of products with its second input, which kernels may prepack.
  };

  Work work;
  bool folds = true;  // Whether the host may compute it from constants, while compiling.
};

class Builder;
class CustomCall;
class KeyWriter;

namespace prim {

using Work = Traits::Work;

// Leaves.

struct Input {
  int index;

  static constexpr Traits kTraits{.work = Work::kLeaf, .folds = false};
  auto Fields() const { return std::tie(index); }
};

struct Constant {
  Tensor tensor;  // On the host.

  static constexpr Traits kTraits{Work::kLeaf};
};

// Views. The node's type gives the new shape.

// A result of its input's node other than the first, which is number 0.
struct Result {
  int index;

  static constexpr Traits kTraits{Work::kView};
  auto Fields() const { return std::tie(index); }
};

struct Reshape {
  static constexpr Traits kTraits{Work::kView};
};

struct Broadcast {
  static constexpr Traits kTraits{Work::kView};
};

struct Transpose {
  Dims permutation;  // Output axis `a` is input axis `permutation[a]`.

  static constexpr Traits kTraits{Work::kView};
  auto Fields() const { return std::tie(permutation); }
};

struct Slice {
  int axis;
  int64_t start;
  int64_t step = 1;  // Positive.

  static constexpr Traits kTraits{Work::kView};
  auto Fields() const { return std::tie(axis, start, step); }
};

// The same bits as the node's dtype, which has the same size. Neither is bool or complex.
struct BitCast {
  static constexpr Traits kTraits{Work::kView};
};

// Work.

// Runs a program on each element. The inputs have the output's rank, and their sizes of 1
// broadcast.
struct Map {
  Program program;

  static constexpr Traits kTraits{Work::kElementwise};
  auto Fields() const { return std::tie(program); }
};

enum class Reduction { kSum, kMean, kProd, kMin, kMax };

// Reduces the values of `producer`, whose inputs broadcast to `domain` as those of a Map do. The
// output is `domain` with size 1 on `axes`, in the producer's dtype, which is not bool. NaN
// propagates, and kMean is for floats.
struct Reduce {
  Reduction reduction;
  Dims axes;  // Ascending, and at least one.
  Dims domain;
  Program producer;

  static constexpr Traits kTraits{Work::kElementwise};
  auto Fields() const { return std::tie(reduction, axes, domain, producer); }
};

// Conv and MatMul have three kinds of dtype: each operand's, the result's, which is the node's, and
// the sum's, which is AccumulatorOf the result's. An operand has the result's dtype, or else it is
// a 16-bit float for a float32 result, or int8 or uint8 for an int32 result.

// x [N,C,...] and weight [O,C/groups,...] give [N,O,...]. The kernel is not flipped.
// Padding is zeros, so a weight that is not finite gives NaN where it meets any. The result is
// a float, or the int32 of 8-bit operands, which saturates.
struct Conv {
  Window window;
  int64_t groups = 1;
  Epilogue epilogue;

  static constexpr Traits kTraits{Work::kContraction};
  auto Fields() const { return std::tie(window, groups, epilogue); }
};

// Floats. A 2-D Conv whose taps are shifted and scaled by a third input, [N,3*G*kh*kw,Ho,Wo]. Its
// channels are [3][G][kh][kw]: the column shifts, the row shifts, then the masks. Input channel `c`
// uses offset group `c / (C/G)`. Samples are bilinear, cells outside the image count as 0, and
// positions are at least float32.
struct DeformConv {
  Window window;
  int64_t groups = 1;
  int64_t offset_groups = 1;
  Epilogue epilogue;

  static constexpr Traits kTraits{Work::kContraction};
  auto Fields() const { return std::tie(window, groups, offset_groups, epilogue); }
};

// [...,M,K] and [...,K,N], of one rank, give [...,M,N] as floats, int32 or int64. Leading sizes of
// 1 broadcast. A transposed operand shows in its strides.
struct MatMul {
  Epilogue epilogue;

  static constexpr Traits kTraits{Work::kContraction};
  auto Fields() const { return std::tie(epilogue); }
};

enum class Pooling {
  kMax,                 // Padding never wins, and NaN always does.
  kAverage,             // Over the cells inside the input.
  kAverageWithPadding,  // Over the cells inside the padded input.
  kSumOverDivisor,
};

// Floats. The node's type gives the output sizes: a last window may overhang the padded input.
// Dilations are 1, and every window holds at least one cell of the input.
struct Pool {
  Pooling pooling;
  Window window;
  int64_t divisor = 1;

  static constexpr Traits kTraits{Work::kSuperlinear};
  auto Fields() const { return std::tie(pooling, window, divisor); }
};

// Any dtype. Puts zeros before, after and between the elements along each axis. None is negative.
struct Pad {
  Dims before, after, between;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(before, after, between); }
};

// Any dtype, and any number of inputs.
struct Concat {
  int axis;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(axis); }
};

// x of any dtype, and a vector of int32 or int64 indices that replaces its `axis`. An index in
// [-n, 0) counts from the end. One outside [-n, n) fails the run with kIndexOutOfRange, in a
// message that says "indices".
struct Gather {
  int axis;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(axis); }
};

// x [N,M], a vector of K int64 indices in [0, N), and updates [K,M]. Gives x after each update in
// turn has replaced its row, or been combined with it. Any dtype, but a reduction needs numbers. It
// is not kMean, and rounds to the dtype at each update.
struct Scatter {
  std::optional<Reduction> reduction;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(reduction); }
};

// Numbers. Each element becomes the sum of itself and those before it on `axis`.
struct CumSum {
  int axis;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(axis); }
};

// Numbers. The int64 positions on the last axis of its largest or smallest elements, from the most
// extreme on. The node's type gives how many. Equal elements keep their order, -0 equals 0, and NaN
// is larger than any number.
struct TopK {
  bool largest;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(largest); }
};

// Greedy non-maximum suppression, in float32. Boxes [B,N,4] hold two opposite corners as y, x, y,
// x. With scores [B,C,N] and two thresholds [2], of overlap and of score, it gives int64 [B,C,K]:
// the boxes kept, best first, then -1. Of equal scores the earlier is better. A box is kept if its
// score is above the threshold, and its intersection over union with no kept box is.
struct Suppress {
  static constexpr Traits kTraits{Work::kSuperlinear};
};

// Uniform uint32 of the node's shape, from a key uint32[6]: the two words of a Philox-4x32-10 key,
// then the four of a counter, the lowest first. In row-major order, elements 4i to 4i+3 are the
// generator's output for that counter plus i. So it is a pure function, alike on all back ends.
struct RandomBits {
  static constexpr int kKeyWords = 6;

  static constexpr Traits kTraits{Work::kLinear};
};

// float64 of one shape. Applies a function to each element of its operands.
struct Special {
  SpecialFunction function;

  static constexpr Traits kTraits{Work::kSuperlinear};
  auto Fields() const { return std::tie(function); }
};

// On stacks of float64 or complex128 matrices, whose leading axes are equal. K is the lesser of M
// and N. Only the host has kernels.
struct LinearAlgebra {
  enum class Routine {
    // [N,N] gives L and U in one matrix, without L's diagonal of ones; then the int64 rows [N] of x
    // whose matrix is L U; then the int64 sign [] of that permutation.
    kLu,
    // The real, lower triangular L for which L L^T has the lower triangle of x. The run fails if
    // there is none.
    kCholesky,
    // [M,N] gives R and the Householder vectors in one matrix, and then tau [K], as LAPACK's geqrf.
    kQr,
    // Real [M,N] gives the singular values [K], descending. With three results it also gives U and
    // V, with K columns or square.
    kSvd,
    // a [N,N] and b [N,M] give the x for which that triangle of a, times x, is b.
    kSolveLower,
    kSolveUpper,
  };

  Routine routine;
  bool fails_if_singular = false;  // For a solve, at a 0 on the diagonal.
  // As kernels see complex matrices: float64, with a last axis of 2 for the parts.
  bool has_parts = false;

  static constexpr Traits kTraits{Work::kSuperlinear};
  auto Fields() const { return std::tie(routine, fails_if_singular, has_parts); }
};

// Ops may also give complex numbers to the views, Map, Reduce, MatMul, Pad, Concat, Gather, Scatter
// and CumSum. A cast to a real dtype takes the real part. passes/expand_complex.h replaces all that
// and these two with work on the parts.

// From a real and an imaginary part of one type.
struct Complex {
  static constexpr Traits kTraits{Work::kLinear};
};

struct ImaginaryPart {
  static constexpr Traits kTraits{Work::kLinear};
};

// A function that a back end may claim whole; composites.h lists them. Otherwise `body` is inlined
// on the same back end. The body is also its definition: it gives all the results, and depends only
// on the name, the attributes and the types of the inputs.
struct Composite {
  std::string name;
  absl::InlinedVector<double, 2> attributes;
  std::function<Values(Builder&, std::span<const Value> inputs)> body;
  // Whether, given more leading axes on its first input, it treats each index of them alike.
  bool is_rowwise = false;

  static constexpr Traits kTraits{Work::kLinear};
  auto Fields() const { return std::tie(name, attributes); }
};

// Work that a plugin's kernel does, with any number of results. Passes leave it as it is.
struct Custom {
  std::string name;
  std::string attributes;  // Text that is equal only for calls that compute the same thing.
  std::shared_ptr<const CustomCall> call;

  static constexpr Traits kTraits{.work = Work::kLinear, .folds = false};
  auto Fields() const { return std::tie(name, attributes); }
};

}  // namespace prim

using AnyPrimitive =
    std::variant<prim::Input, prim::Constant, prim::Result, prim::Reshape, prim::Broadcast,
                 prim::Transpose, prim::Slice, prim::BitCast, prim::Map, prim::Reduce, prim::Conv,
                 prim::DeformConv, prim::MatMul, prim::Pool, prim::Pad, prim::Concat, prim::Gather,
                 prim::Scatter, prim::CumSum, prim::TopK, prim::Suppress, prim::RandomBits,
                 prim::Special, prim::LinearAlgebra, prim::Complex, prim::ImaginaryPart,
                 prim::Composite, prim::Custom>;

// These members are compiled once, since each is a table of all the kinds.
struct Primitive : AnyPrimitive {
  using AnyPrimitive::AnyPrimitive;
  Primitive();
  Primitive(const Primitive&);
  Primitive(Primitive&&) noexcept;
  Primitive& operator=(const Primitive&);
  Primitive& operator=(Primitive&&) noexcept;
  ~Primitive();
};

// For std::visit with a lambda per alternative.
template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};

template <typename... Kinds>
bool Is(const Primitive& primitive) {
  return (std::holds_alternative<Kinds>(primitive) || ...);
}

inline Traits TraitsOf(const Primitive& primitive) {
  static constexpr auto kTable = []<typename... Kinds>(std::type_identity<std::variant<Kinds...>>) {
    return std::array{Kinds::kTraits...};
  }(std::type_identity<AnyPrimitive>());
  return kTable[primitive.index()];
}

inline bool IsView(const Primitive& primitive) {
  return TraitsOf(primitive).work == Traits::Work::kView;
}

// Null if the primitive has none.
Epilogue* EpilogueOf(Primitive& primitive);
const Epilogue* EpilogueOf(const Primitive& primitive);

// For people, with what has been fused into it: "Conv+Add+Relu".
std::string NameOf(const Primitive& primitive);

// Equal keys mean that two primitives compute the same thing.
void WriteKey(const Primitive& primitive, KeyWriter& writer);

}  // namespace opserve
