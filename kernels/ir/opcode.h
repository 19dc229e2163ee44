// The opcodes of programs, and all else that is generated from the table in scalar_functions.h.
// nvcc compiles this file too.
#pragma once

#include <array>
#include <string_view>

#include "kernels/core/dtype.h"
#include "kernels/ir/scalar_functions.h"

namespace opserve {

// Operands have the instruction's dtype, except for kCast. These first three take every dtype.
enum class Opcode : uint8_t {
  kInput,     // Element of input number `a`.
  kConstant,  // `constant`, rounded to the dtype.

  // Floats round to nearest even, integers wrap, and bool is `a != 0`. Floats to integers truncate
  // and saturate, and NaN gives 0.
  kCast,

#define OPSERVE_ROW(name, ...) k##name,
  OPSERVE_SCALAR_FUNCTIONS(OPSERVE_ROW)
#undef OPSERVE_ROW
};

// The opcodes after kCast: one for each row of the table.
inline constexpr std::array kScalarFunctions = {
#define OPSERVE_ROW(name, ...) Opcode::k##name,
    OPSERVE_SCALAR_FUNCTIONS(OPSERVE_ROW)
#undef OPSERVE_ROW
};

struct OpcodeTraits {
  std::string_view name;
  int operand_count;
  scalar::Domain domain = scalar::Domain::kAll;
  scalar::Cost cost = scalar::Cost::kCheap;
  int ulps = 0;
  scalar::Quirk quirk = scalar::Quirk::kNone;

  constexpr bool Takes(DType dtype) const {
    using enum scalar::Domain;
    if (dtype == DType::kBool) return domain == kAll;
    return domain != (IsFloat(dtype) ? kIntegers : kFloats);
  }
};

inline constexpr OpcodeTraits kOpcodeTraits[] = {{"Input", 0},
                                                 {"Constant", 0},
                                                 {"Cast", 1},
#define OPSERVE_ROW(name, operands, domain, cost, ulps, quirk, ...) \
  {#name, operands, scalar::Domain::domain, scalar::Cost::cost, ulps, scalar::Quirk::quirk},
                                                 OPSERVE_SCALAR_FUNCTIONS(OPSERVE_ROW)
#undef OPSERVE_ROW
};

constexpr const OpcodeTraits& TraitsOf(Opcode opcode) {
  return kOpcodeTraits[static_cast<int>(opcode)];
}
constexpr std::string_view NameOf(Opcode opcode) { return TraitsOf(opcode).name; }
constexpr int OperandCount(Opcode opcode) { return TraitsOf(opcode).operand_count; }

namespace scalar {

// A row as a type, which device code can use too. Apply ignores the operands that it does not take.
template <Opcode kOpcode>
struct Function;

#define OPSERVE_ROW(name, operands, domain, cost, ulps, quirk, definition, ...) \
  template <>                                                                   \
  struct Function<Opcode::k##name> {                                            \
    static constexpr Opcode kOpcode = Opcode::k##name;                          \
    static constexpr int kOperandCount = operands;                              \
    static constexpr Domain kDomain = Domain::domain;                           \
    static constexpr Cost kCost = Cost::cost;                                   \
                                                                                \
    template <typename T>                                                       \
    static OPSERVE_SCALAR_INLINE T Apply(T a, [[maybe_unused]] T b = 0,         \
                                         [[maybe_unused]] T c = 0) {            \
      return static_cast<T>(definition);                                        \
    }                                                                           \
  };
OPSERVE_SCALAR_FUNCTIONS(OPSERVE_ROW)
#undef OPSERVE_ROW

// Whether function F takes operands of type T. Back ends compute bools as uint8_t.
template <typename F, typename T>
inline constexpr bool kTakes =
    F::kDomain != (std::is_integral_v<T> ? Domain::kFloats : Domain::kIntegers);

// Calls `visitor(Function<opcode>{})`, unless the opcode has no row or does not take T.
template <typename T, typename Visitor>
OPSERVE_SCALAR_INLINE void VisitFunction(Opcode opcode, const Visitor& visitor) {
  switch (opcode) {
#define OPSERVE_ROW(name, ...)                                                                \
  case Opcode::k##name:                                                                       \
    if constexpr (kTakes<Function<Opcode::k##name>, T>) visitor(Function<Opcode::k##name>{}); \
    return;
    OPSERVE_SCALAR_FUNCTIONS(OPSERVE_ROW)  // NOLINT(bugprone-branch-clone)
#undef OPSERVE_ROW
    default: return;
  }
}

}  // namespace scalar
}  // namespace opserve
