#include "client/cli/fuzz/draft.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "client/cli/json_attr.h"
#include "client/lib/bridge.h"

namespace opserve::fuzz {
namespace {

using Attribute = client::OpInfo::Attribute;

constexpr int64_t kLargestSize = 300, kLargestPlainSize = 5;

// A few plain numbers within its bounds.
std::vector<double> RealsFor(const Attribute& attribute) {
  const double low = attribute.min.value_or(-HUGE_VAL), high = attribute.max.value_or(HUGE_VAL);
  std::vector<double> reals = {1, 0.5, 2, 0.125, -0.75};
  std::erase_if(reals, [&](double real) {
    return real < low || real > high || (real == low && attribute.excludes_min);
  });
  if (reals.empty()) reals.push_back(attribute.max.value_or(low + 1));
  return reals;
}

// float32 first, and in about a third of the calls.
std::vector<DType> Weighted(std::vector<DType> dtypes) {
  if (std::ranges::count(dtypes, DType::kFloat32) > 0) {
    dtypes.insert(dtypes.begin(), (dtypes.size() + 2) / 3, DType::kFloat32);
  }
  return dtypes;
}

client::Attrs ExampleOf(const client::OpInfo& op) {
  client::Attrs attrs;
  const auto example = nlohmann::json::parse(op.example, nullptr, /*allow_exceptions=*/false);
  if (!example.is_object()) return attrs;
  for (const auto& [name, value] : example.items()) attrs[name] = client::cli::AttrFromJson(value);
  return attrs;
}

Range RangeOf(const client::OpInfo::Domain& domain) {
  const auto& [low, high, edges] = domain;
  return {low, high,
          edges == "all"          ? Edges::kAll
          : edges == "outlier"    ? Edges::kOutlier
          : edges == "non_finite" ? Edges::kNonFinite
                                  : Edges::kNone};
}

bool TakesIntegers(const Attribute& attribute) {
  return attribute.kind == "integer" || attribute.kind == "integers" || attribute.kind == "reals";
}

}  // namespace

Draft::Draft(Choices choices, const client::OpInfo& op, const std::vector<DType>& dtypes,
             uint64_t value_seed, Manner manner)
    : Choices(std::move(choices)),
      op_(op),
      value_seed_(value_seed),
      manner_(manner),
      example_(ExampleOf(op)),
      dtype_(Among<DType>("dtype", Weighted(dtypes))),
      style_(manner == Manner::kPlain
                 ? Style::kFractions
                 : Among<Style>("style", {Style::kWhole, Style::kFractions, Style::kFractions,
                                          Style::kLowerHalf, Style::kMask, Style::kWithEdges,
                                          Style::kWithEdges})),
      call_{op.name} {
  if (manner == Manner::kPlain) largest_size_ = kLargestPlainSize;
}

const Attribute* Draft::Find(std::string_view attribute) const {
  const auto found = std::ranges::find(op_.attributes, attribute, &Attribute::name);
  return found != op_.attributes.end() ? &*found : nullptr;
}

bool Draft::Has(std::string_view attribute) const { return Find(attribute) != nullptr; }

Range Draft::domain() const { return RangeOf(op_.domain); }

Range Draft::DomainOf(const client::OpInfo::Operand& input) const {
  return RangeOf(input.domain.value_or(op_.domain));
}

bool Draft::Awkward(std::string_view name, double probability) {
  return manner_ == Manner::kAwkward && Chance(name, probability);
}

DType Draft::DTypeFor(const client::OpInfo::Operand& input) {
  using enum DType;
  if (input.role == "mixed" && input.dtypes.empty()) {
    // Ops that promote take a bool only beside a number.
    const bool mixes = (dtype_ == kBool && op_.dtypes.size() != 1) || Awkward("mixed dtypes", 0.2);
    return mixes ? Among<DType>("other dtype", {kFloat32, kFloat16, kInt32, kUint8}) : dtype_;
  }
  for (const DType dtype : {dtype_, kFloat32, kInt64}) {
    if (input.dtypes.empty() || std::ranges::count(input.dtypes, NameOf(dtype)) > 0) return dtype;
  }
  return DTypeNamed(input.dtypes[0]).value_or(dtype_);
}

int64_t Draft::CountFor(const client::OpInfo::Operand& input) {
  if (input.is_optional && !Chance("optional input")) return 0;
  return input.is_variadic ? Between("inputs", 1, 4) : 1;
}

// From the last axis, whose size matters most to vector code.
Dims Draft::Shape(int min_rank, int max_rank, int64_t elements) {
  Dims shape(Between("rank", min_rank, max_rank));
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    const int64_t most = shape.size() == 1 ? elements : std::min(elements >> axis, kLargestSize);
    shape[axis] = Size("size", most);
    elements /= shape[axis];
  }
  return shape;
}

Dims Draft::Broadcasting(Dims shape) {
  if (!Chance("broadcasts")) return shape;
  shape.erase(shape.begin(), shape.begin() + (Size("axes dropped", std::ssize(shape) + 1) - 1));
  for (int64_t& size : shape) size = Chance("size of 1", 0.3) ? 1 : size;
  return shape;
}

int64_t Draft::Axis(const Dims& shape) { return Between("axis", 0, std::ssize(shape) - 1); }

int64_t Draft::Spelt(int64_t axis, const Dims& shape) {
  return Chance("from the end", 0.3) ? axis - std::ssize(shape) : axis;
}

Dims Draft::Permutation(int64_t rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  for (int64_t i = 0; i + 1 < rank; ++i) std::swap(axes[i], axes[Between("swap", i, rank - 1)]);
  return axes;
}

void Draft::Random(const TensorType& type, Range range) {
  std::mt19937_64 random(value_seed_ * 64 + call_.operands.size());
  AddOperand(type, RandomValues(type, range, style_, random));
}

void Draft::RandomIndices(const Dims& shape, int64_t size, bool from_end) {
  const DType dtype = Chance("int32 indices") ? DType::kInt32 : DType::kInt64;
  Random({dtype, shape}, {from_end && Chance("negative indices") ? -1.0 * size : 0, size - 1.0});
}

void Draft::Given(const TensorType& type, const std::vector<double>& values) {
  AddOperand(type, ValuesOfReals(type.dtype, values));
}

// With parameters alone, the call would be folded to a constant.
void Draft::AddOperand(const TensorType& type, const std::vector<double>& values) {
  const bool is_parameter = !call_.operands.empty() && Awkward("parameter", 0.5);
  call_.operands.push_back(
      {client::Array::FromDoubles(client::internal::FromCore(type), values), is_parameter});
}

void Draft::Indices(const Dims& values) {
  Given({DType::kInt64, {std::ssize(values)}}, {values.begin(), values.end()});
}

void Draft::Set(const std::string& attribute, client::Attr value) {
  call_.attrs.insert_or_assign(attribute, std::move(value));
}

bool Draft::Flag(const std::string& attribute) {
  const Attribute* info = Find(attribute);
  if (info == nullptr) return false;
  const bool is_flipped = Chance(attribute, 0.4);
  const bool value = (info->default_value == "true") != is_flipped;
  if (is_flipped || info->default_value.empty()) Set(attribute, value);
  decided_.push_back(attribute);
  return value;
}

std::string Draft::Word(const std::string& attribute) {
  const Attribute* info = Find(attribute);
  if (info == nullptr) return "";
  std::vector<std::string> words = info->choices;
  const auto is_default = [&](const std::string& word) {
    return '"' + word + '"' == info->default_value;
  };
  std::ranges::stable_partition(words, is_default);
  std::string word = Among<std::string>(attribute, words);
  if (!is_default(word)) Set(attribute, word);
  decided_.push_back(attribute);
  return word;
}

bool Draft::Draws(const Attribute& attribute) {
  return attribute.default_value.empty() || Chance(attribute.name + " is given", 0.7);
}

void Draft::GuessIntegers(const Attribute& attribute, int64_t rank) {
  const std::string& name = attribute.name;
  const auto guess = [&] {
    const double number = Among<double>(name, {1, 1, 2, 2, 0, 0, 3, 4, 5, 8, -1, -2});
    return static_cast<int64_t>(std::min(std::max(number, attribute.min.value_or(number)),
                                         attribute.max.value_or(HUGE_VAL)));
  };
  if (attribute.kind == "integer") return Set(name, guess());
  const int64_t as_default = std::ranges::count(attribute.default_value, ',') + 1;
  Dims items(attribute.count > 0
                 ? attribute.count
                 : Among(name + " length", {as_default, as_default, rank, 1, 2, 3, 4}));
  for (int64_t& item : items) item = guess();
  Set(name, items);
}

void Draft::GuessIntegers(const Dims& shape) {
  for (const Attribute& attribute : op_.attributes) {
    if (TakesIntegers(attribute) && !example_.contains(attribute.name) && Draws(attribute)) {
      GuessIntegers(attribute, std::ssize(shape));
    }
  }
}

void Draft::VaryIntegers() {
  for (const Attribute& attribute : op_.attributes) {
    const bool is_missing = attribute.default_value.empty() && !example_.contains(attribute.name);
    if (TakesIntegers(attribute) && (is_missing || Chance(attribute.name + " varies", 0.15))) {
      GuessIntegers(attribute, /*rank=*/2);
    }
  }
}

void Draft::SumProducts(double magnitude) {
  SetMagnitude(magnitude);
  call_.sums_whole_numbers = IsWhole(style_);
  if (IsFloat(dtype_) && manner_ == Manner::kAwkward) {
    call_.activation = Among<std::string>("activation", {"", "", "ReLU", "ReLU6"});
  }
}

// ONNX's ops have recipes that choose.
int64_t Draft::DrawOutputCount() {
  const int64_t required =
      std::ranges::count(op_.outputs, false, &client::OpInfo::Operand::is_optional);
  const int64_t least = std::max<int64_t>(required, 1), most = std::ssize(op_.outputs);
  return is_onnx() || most <= least ? least : Between("outputs", least, most);
}

Call Draft::Finish() {
  call_.output_count = static_cast<int>(output_count_ ? *output_count_ : DrawOutputCount());
  call_.needs_seed = is_onnx() && Has("seed");
  call_.attrs.insert(example_.begin(), example_.end());
  for (const Attribute& attribute : op_.attributes) {
    const std::string& name = attribute.name;
    if (call_.attrs.contains(name) || std::ranges::count(decided_, name) > 0) continue;
    if (attribute.kind == "boolean" || attribute.kind == "flag") {
      Flag(name);
    } else if (attribute.kind == "real") {
      if (Draws(attribute)) Set(name, Among<double>(name, RealsFor(attribute)));
    } else if (!attribute.choices.empty()) {
      Word(name);
    }
  }
  return std::move(call_);
}

}  // namespace opserve::fuzz
