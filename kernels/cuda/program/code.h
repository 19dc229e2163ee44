// A Program as the interpreter on the GPU runs it: steps of an accumulator machine. A chain of
// operations stays in registers. Only a value that has to wait goes to a slot in shared memory,
// because registers cannot be indexed at run time.
#pragma once

#include <cstdint>

#include "kernels/cuda/walk.h"
#include "kernels/ir/opcode.h"

namespace opserve::cuda {

// A dtype, in the terms that the interpreter branches on.
struct Format {
  enum class Kind : uint8_t { kBool, kSigned, kUnsigned, kFloat16, kBFloat16, kFloat32, kFloat64 };

  Kind kind;
  uint8_t bytes;
};

enum class Machine : uint8_t {
  kFloat,    // Eight float32 lanes, for most programs of float32, 16-bit floats, bool and uint8.
  kGeneral,  // Four 64-bit lanes, each a double or an extended integer.
};

constexpr int LaneCount(Machine machine) { return machine == Machine::kFloat ? 8 : 4; }

// `accumulator = opcode(accumulator, operand, third)`, rounded to `format`. Opcode::kInput just
// takes the operand.
struct alignas(16) Step {
  enum class Source : uint8_t { kAccumulator, kInput, kSlot, kConstant };
  static constexpr uint8_t kNoSlot = UINT8_MAX;

  Opcode opcode = Opcode::kInput;
  Format format;
  union {
    Format::Kind cast_from;
    uint8_t third_slot;  // For a function of three operands.
  };
  Source source = Source::kAccumulator;  // Of the operand.
  uint8_t index = 0;                     // Of its input or slot.
  bool swapped = false;                  // The operand comes first.
  uint8_t save_to = kNoSlot;
  uint64_t constant = 0;  // A lane's bits.
};
static_assert(sizeof(Step) == 16);

struct Code {
  // Those of a Program, whose header is not for .cu files.
  static constexpr int kMaxInputs = 8, kMaxInstructions = 32;
  // Each value that waits must be used up, and an instruction uses up at most two more than it
  // makes.
  static constexpr int kMaxSlots = 2 * kMaxInstructions / 3 + 1;
  // An instruction takes a step, and at most one more to fetch its first operand.
  static constexpr int kMaxSteps = 2 * kMaxInstructions;

  static constexpr int kThreads = 128;  // Of a block that runs it.

  struct Input {
    const void* data;
    Format format;
    Walk walk;
  };

  Machine machine;
  int step_count = 0;
  int slot_count = 0;
  Input inputs[kMaxInputs];
  Step steps[kMaxSteps];
  WalkTable walks;
};

}  // namespace opserve::cuda
