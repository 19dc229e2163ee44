// A graph made ready for one set of input shapes: its kernels, and where their arguments lie.
// A plan is immutable and holds no state of a run, so any number of slots may run it at once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend/backend.h"

namespace opserve {

// A block of memory that a run reads or writes.
struct Storage {
  enum class Kind {
    kInput,
    kConstant,
    kDerived,       // Made by one of Plan::derivations, and kept with its source.
    kIntermediate,  // A part of its device's arena.
    kOutput,        // Allocated by each run, and handed to the caller.
  };

  Kind kind;
  Device* device;
  int64_t bytes;
  std::shared_ptr<const Buffer> constant;  // For kConstant.
  int arena = 0;                           // For kIntermediate: an index of Plan::arenas,
  int64_t arena_offset = 0;                // and the place in it.
  bool is_only_a_source = false;           // Derivations read it, and no step or output does.
};

struct Operand {
  int storage = 0;
  int64_t byte_offset = 0;
  Layout layout;
};

// Puts the network's nodes `origins` before the message of an error.
using Blame = std::function<absl::Status(const absl::Status&, const Origins& origins)>;

struct Step {
  std::string name;
  const Backend* backend;
  std::shared_ptr<const Kernel> kernel;
  std::vector<Operand> inputs;
  Operand output;
  std::vector<Operand> extra_outputs;
  std::optional<int> scratch;  // A storage.
  Origins origins;             // As in Node.
  std::string fallback_reason;
  bool packs_weights = false;
  std::shared_ptr<const Primitive>
      primitive;  // What it computes, unless it only packs or transfers.
};

// A step on one input that does not change between runs. It runs once for each source buffer,
// which then keeps the result under `form`.
struct Derivation {
  std::string form;
  Step step;
  Buffer::Rebuild rebuild;  // Null unless the result holds all of the source.
};

struct Arena {
  Device* device;
  int64_t bytes;
};

struct Plan {
  uint64_t id = 0;                // Never reused. 0 is a plan that is made for one run.
  std::vector<Storage> storages;  // The inputs come first, in order.
  std::vector<Arena> arenas;
  std::vector<Derivation> derivations;
  std::vector<Step> steps;
  std::vector<Operand> outputs;  // Each is row-major and fills its storage.
  bool has_fallbacks = false;
};

}  // namespace opserve
