// All that an op says about itself, as data. It checks calls, and it goes out through ListOps to
// the op reference, the fuzzer, the MindSpore check and the clients.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/shape.h"
#include "kernels/ops/attributes.h"

namespace opserve {

// Only the last input or output may be of the last two kinds.
enum class Arity { kOne, kOptional, kOneOrMore, kZeroOrMore };

constexpr bool IsVariadic(Arity arity) {
  return arity == Arity::kOneOrMore || arity == Arity::kZeroOrMore;
}

enum class Role {
  kData,   // All data has one dtype, which is among the op's.
  kMixed,  // Data in a dtype of its own.
  kExact,  // Indices, sizes, scales or a mask. force_fp16 never rounds it.
};

// The values of an op's data for which all back ends must give the same result, up to rounding.
struct Domain {
  enum class Edges {
    kNone,
    kNonFinite,  // A few NaN and infinities, which give the same sum in any order.
    kOutlier,    // Those, or one huge number, which no other can cancel.
    kAll,
  };

  double low = -4, high = 4;
  Edges edges = Edges::kAll;  // Beyond that range.
};

struct InputSchema {
  // NOLINTNEXTLINE(google-explicit-constructor): most inputs are written as a bare name.
  InputSchema(const char* name) : name(name) {}
  InputSchema(std::string_view name, Role role, std::vector<DType> dtypes = {})
      : name(name), role(role), dtypes(std::move(dtypes)) {}

  std::string_view name;
  Role role = Role::kData;
  std::vector<DType> dtypes;  // Empty for kData, and where the op checks the dtype itself.
  Arity arity = Arity::kOne;

  // For the checks, which draw valid calls. A character for each axis: a digit is that size, a
  // letter is a size that all inputs with that letter share, and '*' is a shared run of any axes.
  // A scalar has none.
  std::optional<std::string_view> axes;
  char indexes = 0;              // Its values are positions on an axis with this letter or digit.
  std::optional<Domain> domain;  // If that is not the op's.
};

struct OutputSchema {
  std::string_view name;
  Arity arity = Arity::kOne;
  // The input of which this is the new value. Tensors never change, so a front end that has
  // Parameters stores it in that input's.
  std::string_view updates;
  bool is_hidden = false;  // MindSpore's primitive does not return it.
};

// How an op's inputs fit together, which tells the checks how to draw calls of it.
enum class Family {
  kOther,        // The inputs' `axes` tell, or else each check needs a recipe for the op.
  kElementwise,  // The inputs broadcast against each other.
  kReduction,    // Over the axes in its attribute `axis`, or else in its second input.
  kSoftmax,      // Along its attribute `axis`.
  kMatMul,
  kConvolution,
  kPooling,
};

// What decides the shapes of an op's outputs.
enum class OutputShapes {
  kFromStaticTypes,  // Creating a network checks the op only if its inputs' sizes are all declared.
  kFromTypes,        // Likewise, but its rules take sizes that are kDynamic too.
  // As in ONNX, where shapes are tensors. The op is lowered only on static sizes, and force_fp16
  // leaves its work on constants alone, since that may be arithmetic on shapes.
  kFromValues,
};

struct OpSchema {
  std::string_view name;
  std::vector<InputSchema> inputs;
  std::vector<DType> dtypes;  // Of the data.
  std::string_view doc;
  Family family = Family::kOther;
  Domain domain;
  // Empty for one output, or for as many as the inputs or the attributes call for.
  std::vector<OutputSchema> outputs;
  std::vector<std::string_view> subgraphs;  // Those that a node must have.

  // The positional arguments of MindSpore's primitive, by our names for inputs and attributes.
  // Those of its call are by default the inputs, and those of its constructor the other attributes.
  std::vector<std::string_view> call, constructor;
  // Whether it can fail on its inputs' values, as Gather does on an index out of range.
  bool fails_on_data = false;
  // For the checks: a JSON object of attributes that suit the inputs' `axes`.
  std::string_view example;

  OutputShapes shapes = OutputShapes::kFromStaticTypes;

  // DefineOp fills this in.
  std::vector<AttrSchema> attributes;
  // For people: the heading under which it is listed. The registry fills this in.
  std::string_view group = "Plugins";

  bool is_onnx() const { return name.starts_with("onnx."); }
  size_t required_inputs() const;
  size_t required_outputs() const;

  // For the position of an input in a call that Check accepts.
  const InputSchema& InputAt(size_t index) const {
    return inputs[std::min(index, inputs.size() - 1)];
  }
  // For ONNX's ops, an empty vector stands for an optional input that is left out.
  bool IsLeftOut(size_t index, const TensorType& type) const {
    return InputAt(index).arity == Arity::kOptional && type.rank() == 1 && type.shape[0] == 0 &&
           is_onnx();
  }

  // Checks the number of inputs and their dtypes.
  absl::Status Check(std::span<const TensorType> types) const;
};

std::vector<DType> FloatDTypes();
std::vector<DType> NumberDTypes();
std::vector<DType> AnyDTypes();
std::vector<DType> IndexDTypes();
// None of those has the complex dtypes.
std::vector<DType> WithComplex(std::vector<DType> dtypes = {});

// The dtypes that the docs call `index`, `bool`, `float`, `number` or `any`. Empty for other words.
std::vector<DType> DTypesCalled(std::string_view word);

// For people: "x", "[axes: index]" or "x...".
std::string format_as(const InputSchema& input);
std::string format_as(const OutputSchema& output);

// As ListOps spells them.
std::string_view NameOf(Role role);
std::string_view NameOf(Family family);
std::string_view NameOf(Domain::Edges edges);

}  // namespace opserve
