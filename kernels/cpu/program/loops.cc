// A plain loop for each scalar function and each cast, which serves where vector_loops.cc has none.
// They are compiled once and left to the compiler to vectorise, since there are several hundred.
#include "kernels/cpu/program/loops.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/cpu/program/division_loops.h"
#include "kernels/cpu/program/library_loops.h"
#include "kernels/cpu/program/vector_loops.h"

namespace opserve::cpu {
namespace {

using enum Opcode;

// Bools are read and written as bytes, since the unused tail of a block holds arbitrary bits.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

// 16-bit floats are computed in float32.
template <typename T>
using Computed = std::conditional_t<!std::is_integral_v<T> && sizeof(T) == 2, float, T>;

template <Opcode kOpcode, typename T>
T Apply(T a, T b, T c) {
  const auto x = static_cast<Computed<T>>(a), y = static_cast<Computed<T>>(b);
  // Squares and cubes are common, and far cheaper as multiplies.
  if constexpr (kOpcode == kPow && !std::is_integral_v<T>) {
    if (y == 2) return static_cast<T>(x * x);
    if (sizeof(x) == 4 && y == 3)
      return static_cast<T>(static_cast<Computed<T>>(double{x} * x * x));
  }
  return static_cast<T>(scalar::Function<kOpcode>::Apply(x, y, static_cast<Computed<T>>(c)));
}

template <Opcode kOpcode, typename T>
T Apply(T a, T b) {
  return Apply<kOpcode>(a, b, b);
}

template <typename To, typename From>
Stored<To> Convert(From value, From /*unused*/) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != From{0};
  } else if constexpr (std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else {
    const auto x = static_cast<Computed<From>>(value);
    if constexpr (std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (x >= static_cast<Computed<From>>(Limits::max())) return Limits::max();
      if (x <= static_cast<Computed<From>>(Limits::min())) return Limits::min();
      if (std::isnan(x)) return 0;
    }
    return static_cast<To>(x);
  }
}

template <typename From, typename To, To (*kFunction)(From, From)>
void ScalarLoop(Operand a, Operand b, std::byte* result, int64_t count) {
  Blocks<From, To> block(a, b, result, count);
  do {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < kBlock; ++i) block.result()[i] = kFunction(block.a()[i], block.b()[i]);
  } while (block.Next());
}

template <Opcode kOpcode, typename T>
void TernaryScalarLoop(Operand a, Operand b, Operand c, std::byte* result, int64_t count) {
  Blocks<T, T> block(a, b, result, count), third(c, c, result, count);
  do {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < kBlock; ++i) {
      block.result()[i] = Apply<kOpcode>(block.a()[i], block.b()[i], third.a()[i]);
    }
  } while (block.Next() && third.Next());
}

template <typename T>
FunctionLoop ScalarLoopFor(Opcode opcode) {
  FunctionLoop found;
  scalar::VisitFunction<T>(opcode, [&]<typename F>(F) {
    if constexpr (F::kOperandCount == 3) {
      found.ternary = TernaryScalarLoop<F::kOpcode, T>;
    } else {
      found.loop = ScalarLoop<T, T, Apply<F::kOpcode, T>>;
    }
  });
  return found;
}

template <typename T, Opcode kOpcode>
void FoldEachRow(const std::byte* values, int64_t rows, int64_t columns, std::byte* result) {
  const T* row = reinterpret_cast<const T*>(values);
  for (int64_t r = 0; r < rows; ++r, row += columns) {
    T total = row[0];
    for (int64_t i = 1; i < columns; ++i) total = Apply<kOpcode>(total, row[i]);
    reinterpret_cast<T*>(result)[r] = total;
  }
}

template <typename T, Opcode kOpcode>
void FoldEachColumn(const std::byte* __restrict values, int64_t rows, int64_t columns,
                    std::byte* __restrict result) {
  const T* row = reinterpret_cast<const T*>(values);
  T* totals = reinterpret_cast<T*>(result);
  std::copy_n(row, columns, totals);
  for (int64_t r = 1; r < rows; ++r) {
    row += columns;
    for (int64_t i = 0; i < columns; ++i) totals[i] = Apply<kOpcode>(totals[i], row[i]);
  }
}

template <typename T, Opcode... kOpcodes>
Folds FindFolds(Opcode opcode) {
  Folds folds;
  ((folds =
        opcode == kOpcodes ? Folds{FoldEachRow<T, kOpcodes>, FoldEachColumn<T, kOpcodes>} : folds),
   ...);
  return folds;
}

}  // namespace

FunctionLoop FunctionLoopFor(Opcode opcode, DType dtype) {
  if (const FunctionLoop found = VectorLoopFor(opcode, dtype); found.is_vectorized) return found;
  if (const Loop loop = LibraryLoopFor(opcode); loop != nullptr && dtype == DType::kFloat32) {
    return {.loop = loop, .is_vectorized = true};
  }
  if (const Loop loop = DivisionLoopFor(opcode, dtype)) return {.loop = loop};
  return VisitDType(
      dtype, [&]<typename T>(std::type_identity<T>) { return ScalarLoopFor<Stored<T>>(opcode); });
}

Loop CastLoopFor(DType from, DType to) {
  if (const Loop loop = VectorCastLoopFor(from, to)) return loop;
  return VisitDType(from, [&]<typename From>(std::type_identity<From>) {
    return VisitDType(to, []<typename To>(std::type_identity<To>) -> Loop {
      return ScalarLoop<Stored<From>, Stored<To>, Convert<To, Stored<From>>>;
    });
  });
}

Folds FoldsFor(Opcode opcode, DType dtype) {
  if (const Folds found = VectorFoldsFor(opcode, dtype); found.each_row != nullptr) return found;
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      return FindFolds<Stored<T>, kAdd, kMul, kMaximum, kMinimum>(opcode);
    } else {
      return Folds{};
    }
  });
}

}  // namespace opserve::cpu
