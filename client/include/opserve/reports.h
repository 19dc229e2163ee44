// What the server says about itself and its work.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "opserve/array.h"

namespace opserve::client {

struct NamedType {
  std::string name;
  TensorType type;
};

struct RunStats {
  std::string backend;
  std::string precision;
  // From row-major inputs on the device to row-major outputs there.
  double compute_ms = 0;
  bool plan_cached = false;
  // For each step that ran on another back end, which and why.
  std::vector<std::string> fallbacks;
};

// What a network compiles to, for one set of input types.
struct Plan {
  struct Step {
    std::string name;  // "Conv+Add+Relu"
    std::string kernel;
    std::string backend;
    // The network's nodes whose work it does.
    std::vector<std::string> nodes;
    // Types and layouts, as text.
    std::vector<std::string> inputs;
    std::string output;
    int64_t scratch_bytes = 0;
    // Why the back end that was asked for declined it, if it did.
    std::string fallback_reason;
    // From Network::Profile: the step's fastest time.
    std::optional<double> time_ms;
  };

  std::string backend;
  std::string precision;
  std::vector<Step> steps;
  // Intermediates and scratch, after those with separate lifetimes have shared their space.
  int64_t arena_bytes = 0;
  int64_t constant_bytes = 0;
  std::vector<NamedType> outputs;
};

struct ServerInfo {
  struct Backend {
    std::string name;
    // What it runs on, or why it is unavailable.
    std::string description;
    bool available = false;
    int64_t memory_limit_bytes = 0;
    int64_t memory_used_bytes = 0;
    // The families of its kernels that are switched off, each with the reason.
    std::map<std::string, std::string> disabled_kernels;
  };

  std::string version;
  std::string default_backend;
  std::vector<Backend> backends;
  std::map<std::string, int64_t> limits;
  // Totals since the start, such as plans_compiled, and present amounts, such as resident_tensors.
  std::map<std::string, int64_t> counters;
};

// An op's schema. service.proto lists the words in `kind`, `role`, `family` and `edges`.
struct OpInfo {
  struct Attribute {
    std::string name;
    // What it accepts, in words.
    std::string type;
    // As JSON. Empty if the attribute is required.
    std::string default_value;
    std::string doc;
    std::string kind;
    // The bounds of each number.
    std::optional<double> min, max;
    bool excludes_min = false;
    // The length of a list. 0 is any length.
    int count = 0;
    // Whether one bare integer may stand for the list.
    bool or_one = false;
    std::vector<std::string> choices;
    // Empty unless MindSpore has another name for it.
    std::string mindspore_name;
  };

  // The values of the data for which all back ends give the same result, up to rounding.
  struct Domain {
    double low = 0, high = 0;
    std::string edges;
  };

  // An input or an output.
  struct Operand {
    std::string name;
    bool is_optional = false, is_variadic = false;
    std::string role;
    // Empty for data, and where the op has a rule of its own.
    std::vector<std::string> dtypes;
    // For drawing valid calls: a character for each axis, the axis on which its values are
    // positions, and its range if that is not the op's.
    std::optional<std::string> axes;
    std::string indexes;
    std::optional<Domain> domain;
    // For an output: the input of which it is the new value, and whether MindSpore omits it.
    std::string updates;
    bool is_hidden = false;
  };

  std::string name;
  std::string doc;
  // For people. "[bias]" is optional, and "x..." is one or more.
  std::vector<std::string> inputs;
  std::vector<std::string> dtypes;
  std::vector<Attribute> attributes;
  std::vector<Operand> typed_inputs, outputs;
  // Those that a node of the op must have. With any, it has no eager call.
  std::vector<std::string> subgraphs;
  std::string family;
  Domain domain;
  // The positional arguments of MindSpore's primitive, by the names of inputs and attributes.
  std::vector<std::string> call, constructor;
  // Whether its inputs' values can make it fail, and whether they may decide a shape.
  bool fails_on_data = false, may_read_values = false;
  // Attributes that suit the inputs' axes, as a JSON object. Empty if the defaults do.
  std::string example;
  // For people: the heading under which it is listed, such as "Linear algebra".
  std::string group;
};

}  // namespace opserve::client
