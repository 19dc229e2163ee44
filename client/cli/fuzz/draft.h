// A random call in the making. A recipe fills it in, and the server says whether it is legal.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/fuzz/choices.h"
#include "client/cli/fuzz/values.h"
#include "opserve/attr.h"
#include "opserve/reports.h"

namespace opserve::fuzz {

struct Call {
  struct Operand {
    client::Array value;
    bool is_parameter;  // Of the network, so that it is packed and folded as a weight is.
  };

  std::string op;
  client::Attrs attrs;
  std::vector<Operand> operands;
  int output_count = 1;
  std::string activation;  // An op that follows, for the back end to fuse. May be empty.
  // The size of the numbers that are rounded on the way to a result, which may itself be near 0.
  double magnitude = 1;
  // For an op of which nothing is known: its largest result counts as such a number.
  bool magnitude_follows_result = false;
  bool sums_whole_numbers = false;  // Small ones, so that nothing rounds.
  bool needs_seed = false;          // For two runs to draw alike.
};

enum class Manner {
  kAwkward,  // Sizes, values and mixes of dtypes that are hard on kernels.
  kPlain,    // Small calls on moderate values, with no ties, for checks of what an op computes.
};

class Draft : public Choices {
 public:
  // Enough for several tiles and threads, and quick on the reference.
  static constexpr int64_t kElements = 40'000;

  // `dtypes` are those to choose the data's from. The values come from `value_seed` alone.
  Draft(Choices choices, const client::OpInfo& op, const std::vector<DType>& dtypes,
        uint64_t value_seed, Manner manner = Manner::kAwkward);

  const client::OpInfo& op() const { return op_; }
  bool Is(std::string_view name) const { return op_.name == name; }
  bool is_onnx() const { return op_.name.starts_with("onnx."); }
  bool Has(std::string_view attribute) const;
  DType dtype() const { return dtype_; }
  // The values that the op's schema gives for its data.
  Range domain() const;
  Range DomainOf(const client::OpInfo::Operand& input) const;
  // As Chance, but never in a plain call.
  bool Awkward(std::string_view name, double probability);
  // One that the schema allows for an input: the data's, if it can be.
  DType DTypeFor(const client::OpInfo::Operand& input);
  // How many operands to pass for it.
  int64_t CountFor(const client::OpInfo::Operand& input);

  Dims Shape(int min_rank, int max_rank, int64_t elements = kElements);
  // `shape` with some sizes 1, and maybe without its first axes.
  Dims Broadcasting(Dims shape);
  int64_t Axis(const Dims& shape);
  // `axis`, or the negative number that means the same.
  int64_t Spelt(int64_t axis, const Dims& shape);
  // Distinct axes, in any order.
  Dims Permutation(int64_t rank);

  // Each adds the next operand.
  void Data(const Dims& shape, Range range = {}) { Random({dtype_, shape}, range); }
  void Random(const TensorType& type, Range range = {});
  // In [-size, size), or without `from_end` in [0, size).
  void RandomIndices(const Dims& shape, int64_t size, bool from_end = true);
  void Given(const TensorType& type, const std::vector<double>& values);
  void Indices(const Dims& values);
  void Index(int64_t value) { Given({DType::kInt64, {}}, {static_cast<double>(value)}); }
  void LeaveOut() { Given({dtype_, {0}}, {}); }

  void Set(const std::string& attribute, client::Attr value);
  template <std::same_as<Dims> List>
  void Set(const std::string& attribute, const List& values) {
    Set(attribute, std::vector<int64_t>(values.begin(), values.end()));
  }
  void KeepDefault(const std::string& attribute) { decided_.push_back(attribute); }
  // These draw an attribute as the op describes it, and tell the outcome. If the op lacks it, that
  // is false or empty.
  bool Flag(const std::string& attribute);
  std::string Word(const std::string& attribute);
  // Draws the integers and lists that the op's example leaves open, whatever they mean.
  void GuessIntegers(const Dims& shape);
  // Draws a few of them, since most values would not suit the inputs.
  void VaryIntegers();

  void SetOutputCount(int64_t count) { output_count_ = count; }
  void SetMagnitude(double magnitude) { call_.magnitude = magnitude; }
  // For a convolution or a matrix product, once it has its operands.
  void SumProducts(double magnitude);
  // Makes the last operand a parameter, as some kernels need.
  void KeepAsParameter() { call_.operands.back().is_parameter = true; }
  void FollowResult() { call_.magnitude_follows_result = true; }

  // Where the recipe has not, takes the example's attributes, and draws flags, words, real numbers
  // and optional outputs.
  Call Finish();

 private:
  const client::OpInfo::Attribute* Find(std::string_view attribute) const;
  bool Draws(const client::OpInfo::Attribute& attribute);
  void GuessIntegers(const client::OpInfo::Attribute& attribute, int64_t rank);
  int64_t DrawOutputCount();
  void AddOperand(const TensorType& type, const std::vector<double>& values);

  const client::OpInfo& op_;
  const uint64_t value_seed_;
  const Manner manner_;
  const client::Attrs example_;
  const DType dtype_;
  const Style style_;
  Call call_;
  std::optional<int64_t> output_count_;
  std::vector<std::string> decided_;  // Attributes that may have been left at their defaults.
};

}  // namespace opserve::fuzz
