// Translates a primitive that is one of our ops, by the op's schema. Its arguments are those of its
// call, and since release 2.3 often those of its constructor after them.

#include <absl/strings/match.h>

#include <algorithm>

#include "kernels/ops/registry.h"
#include "server/import/mindir/op_call.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;
using Names = std::vector<std::string_view>;
using Operands = OpCall::Attributes;

// What MindSpore works out from an op's other operands, or notes for its own compiler.
// clang-format off
constexpr std::string_view kRedundantAttributes[] = {
    "DstT", "N", "SrcT", "T", "adj_x1", "adj_x2", "bprop_return_sparse", "cust_aicpu", "dilations",
    "dimension", "dst_type", "groups", "in_strategy", "inputNums", "input_names", "input_size",
    "max_length", "n", "num", "num_split", "origin_format", "out_strategy", "output_names", "pad",
    "pad_list", "padding_switched", "primitive_target", "recompute", "side_effect_mem", "sigma",
    "size_splits", "strides", "transpose_x1", "transpose_x2"};
// clang-format on

// Attributes that our op may lack, with the value at which they have no effect.
constexpr std::pair<std::string_view, double> kNeutralAttributes[] = {
    {"base", -1},      {"decimals", 0}, {"half_pixel_centers", 0},
    {"ignore_nan", 1}, {"offset_a", 0}, {"offset_x", 0},
    {"scale", 1},      {"shift", 0}};

// Arguments that later releases put after those in the schema.
constexpr std::pair<std::string_view, std::string_view> kLaterArguments[] = {
    {"ResizeNearestNeighbor", "half_pixel_centers"}, {"Round", "decimals"}};

// All the arguments of ops that later releases give in another order.
const std::map<std::string_view, Names>& LaterOrders() {
  static const auto& orders = *new std::map<std::string_view, Names>{
      {"GroupNorm", {"x", "num_groups", "gamma", "beta", "epsilon"}},
      {"SearchSorted", {"sorted_sequence", "values", "sorter", "dtype", "right"}}};
  return orders;
}

// A choice may be given by its number in one of MindSpore's enums.
std::optional<Value> ChoiceNumbered(std::string_view attribute, int64_t number) {
  static const auto& enums = *new std::map<std::string_view, std::map<int64_t, std::string>>{
      {"coordinate_transformation_mode",
       {{0, "asymmetric"}, {1, "align_corners"}, {2, "half_pixel"}}},
      {"data_format", {{0, "NCHW"}, {1, "NHWC"}, {14, "NCDHW"}}},
      {"indexing", {{0, "ij"}, {1, "xy"}}},
      {"interpolation_mode", {{0, "bilinear"}, {1, "nearest"}, {2, "bicubic"}}},
      {"pad_mode", {{0, "pad"}, {1, "same"}, {2, "valid"}}},
      {"padding", {{1, "same"}, {2, "valid"}}},
      {"padding_mode", {{0, "zeros"}, {1, "border"}, {2, "reflection"}}},
      {"reduce", {{0, "none"}, {1, "add"}}},
      {"reduction", {{0, "sum"}, {1, "mean"}, {2, "none"}}}};
  const auto found = enums.find(attribute);
  if (found == enums.end() || !found->second.contains(number)) return std::nullopt;
  return Value::Text(found->second.at(number));
}

// Likewise a dtype, by its TypeId.
std::optional<Value> DTypeWithId(int64_t id) {
  using enum DType;
  constexpr std::pair<int64_t, DType> kIds[] = {
      {30, kBool},    {32, kInt8},    {33, kInt16},   {34, kInt32},  {35, kInt64},
      {37, kUint8},   {38, kUint16},  {39, kUint32},  {40, kUint64}, {42, kFloat16},
      {43, kFloat32}, {44, kFloat64}, {45, kBFloat16}};
  const auto* found = std::ranges::find(kIds, id, &std::pair<int64_t, DType>::first);
  return found == std::end(kIds) ? std::nullopt : std::optional(Value::OfDType(found->second));
}

bool Says(const Value& value, std::string_view text) {
  return value.Is(Kind::kText) && absl::EqualsIgnoreCase(value.text(), text);
}

// MindSpore gives a window's sizes, steps and padding for the batch and the channels too.
Value SpatialItems(const Value& window, bool is_channels_last) {
  Values items = window.items();
  const Value& batch = window.items().front();
  if (!batch.is_whole() || batch.integer() > 1) return window;
  const auto channels =
      is_channels_last && batch.HasFormOf(items.back()) ? items.end() - 1 : items.begin() + 1;
  if (!batch.HasFormOf(*channels)) return window;
  items.erase(channels);
  items.erase(items.begin());
  return Value::Tuple(std::move(items));
}

// In the form that our attribute takes. What has no such form stays, for the op to refuse.
Value Respell(const Value& value, const AttrSchema& attribute, bool is_channels_last) {
  const AttrType& type = attribute.type;
  const auto count = std::ssize(value.items());
  switch (type.kind) {
    case AttrType::Kind::kBoolean:
      return value.is_whole() ? Value::Boolean(value.integer() != 0) : value;
    case AttrType::Kind::kInteger:
      if (value.Is(Kind::kBoolean)) return Value::Integer(value.integer());
      return count == 1 ? value.items()[0] : value;
    case AttrType::Kind::kIntegers:
      if (value.is_whole() && !type.or_one) return Value::Tuple({value});
      return type.count > 0 && count == type.count + 2 ? SpatialItems(value, is_channels_last)
                                                       : value;
    case AttrType::Kind::kChoice:
    case AttrType::Kind::kDType:
      if (!value.is_whole()) return value;
      if (attribute.name == "reduction" && std::ranges::count(type.choices, "add") > 0) {
        return ChoiceNumbered("reduce", value.integer()).value_or(value);  // That of a scatter.
      }
      return (attribute.name.ends_with("type") ? DTypeWithId(value.integer())
                                               : ChoiceNumbered(attribute.name, value.integer()))
          .value_or(value);
    default: return value;
  }
}

Names PositionalNames(const OpSchema& schema) {
  if (LaterOrders().contains(schema.name)) return LaterOrders().at(schema.name);
  Names names = schema.call;
  if (names.empty()) {
    for (const InputSchema& input : schema.inputs) names.push_back(input.name);
  }
  names.insert(names.end(), schema.constructor.begin(), schema.constructor.end());
  for (const AttrSchema& attribute : schema.attributes) {
    if (!schema.constructor.empty() || std::ranges::count(names, attribute.name) > 0) continue;
    names.push_back(attribute.name);
  }
  for (const auto& [op, name] : kLaterArguments) {
    if (op == schema.name) names.push_back(name);
  }
  return names;
}

class SchemaCall {
 public:
  SchemaCall(OpCall& call, const OpSchema& schema)
      : call_(call), writer_(call.writer()), schema_(schema), node_{std::string(schema.name)} {}

  Value Apply() && {
    if (const std::string_view effect = SideEffect(); !effect.empty()) {
      return writer_.Refuse(Refusals::Kind::kOp, call_.op(), effect);
    }
    const Names names = PositionalNames(schema_);
    if (call_.arguments().size() > names.size()) {
      return call_.Refuse(fmt::format("it takes ({}), got {} arguments", fmt::join(names, ", "),
                                      call_.arguments().size()));
    }
    for (size_t i = 0; i < call_.arguments().size(); ++i) positional_[names[i]] = call_[i];
    named_ = call_.attributes();
    if (const std::string_view computed = TakeAttributes(); !computed.empty()) {
      const auto rewrite = ComputedSizeRewrites().find(call_.op());
      // A rewrite may call the op again, with fewer arguments but the same attributes.
      const bool is_argument =
          std::ranges::find(names, computed) - names.begin() < std::ssize(call_.arguments());
      if (is_argument && rewrite != ComputedSizeRewrites().end()) return rewrite->second(call_);
      return call_.Refuse(fmt::format("its {} must be a constant", computed));
    }
    TakeInputs();
    RefuseWhatIsLeft();
    writer_.Check(node_.op, node_);
    if (call_.result_type().sequence().has_dynamic_length()) {
      return call_.Refuse("the number of its results must be fixed");
    }
    Value result = AddOutputs();
    writer_.Add(std::move(node_));
    return result;
  }

 private:
  // Empty if it has none. A network's parameters never change, and its runs have no random state.
  std::string_view SideEffect() const {
    if (!schema_.inputs.empty() && schema_.inputs.back().name == "key") {
      return "it draws random numbers";
    }
    if (std::ranges::count(call_.arguments(), Kind::kState, &Value::kind) > 0) {
      return "it updates a Parameter";
    }
    if (std::ranges::all_of(schema_.outputs,
                            [](const auto& each) { return each.updates.empty(); })) {
      return "";
    }
    const Names names = PositionalNames(schema_);
    const auto position = std::ranges::find(names, "is_training");
    const Value is_training = call_.ArgumentOr(position - names.begin(), "is_training");
    const bool infers = position != names.end() && is_training.HasFormOf(Value::Boolean(false));
    return infers ? "" : "it updates a Parameter";
  }

  // Removes an operand under all its spellings.
  Value Take(std::string_view name, std::string_view mindspore_name = "") {
    std::optional<Value> value;
    const auto take = [&](Operands& operands, std::string_view spelling) {
      const auto entry = operands.extract(spelling);
      if (entry && !value) value = entry.mapped();
    };
    take(positional_, name);
    take(named_, mindspore_name);
    take(named_, name);
    if (name == "data_format") take(named_, "format");
    return value.value_or(Value());
  }

  // Returns the name of one that is not a constant, if there is any.
  std::string_view TakeAttributes() {
    const bool is_channels_last =
        !call_.op().starts_with("Conv") && Says(call_.Attribute("format"), "NHWC");
    bool is_padded_by_mode = false;
    for (const AttrSchema& attribute : schema_.attributes) {
      const Value given = writer_.Literal(Take(attribute.name, attribute.mindspore_name));
      if (given.Is(Kind::kNone)) continue;
      const Value value = Respell(given, attribute, is_channels_last);
      std::optional<Attr> attr = AsAttr(value);
      if (!attr) return attribute.name;
      node_.attrs[attribute.name] = *std::move(attr);
      is_padded_by_mode |= attribute.name == "pad_mode" && !Says(value, "pad");
    }
    if (is_padded_by_mode) {  // Then these are what that came to for the sizes at the export.
      node_.attrs.erase("padding");
      node_.attrs.erase("pad_list");
    }
    return "";
  }

  // The dtype that a Python number gets as this input.
  std::optional<DType> DTypeOfNumber(const Value& number, const InputSchema& input) const {
    const std::optional<DType> own = writer_.NaturalDType(number);
    if (input.role == Role::kExact) {
      const bool suits = input.dtypes.empty() || std::ranges::count(input.dtypes, own) > 0;
      return suits ? own : input.dtypes.front();
    }
    const std::optional<DType> data =
        call_[0].Is(Kind::kSymbol) ? writer_.NaturalDType(call_[0]) : call_.ResultDType();
    const bool would_round = number.Is(Kind::kReal) && data && !IsInexact(*data);
    return would_round && input.role == Role::kMixed ? own : data;
  }

  // Later releases divide integers, or take their sine, in the dtype of the result.
  std::optional<DType> DTypeOfTensor(const Value& tensor, const InputSchema& input) const {
    const std::optional<DType> own = writer_.NaturalDType(tensor), result = call_.ResultDType();
    const bool is_promoted = schema_.family == Family::kElementwise && input.role != Role::kExact &&
                             !node_.attrs.contains("dtype") && own && !IsInexact(*own) && result &&
                             IsFloat(*result);
    return is_promoted ? result : std::nullopt;
  }

  void TakeInputs() {
    std::vector<std::pair<const InputSchema*, Value>> inputs;
    for (const InputSchema& input : schema_.inputs) {
      const Value value = Take(input.name);
      const bool is_list = IsVariadic(input.arity) && value.Is(Kind::kTuple);
      for (const Value& each : is_list ? value.items() : Values{value}) {
        inputs.emplace_back(&input, each);
      }
    }
    while (!inputs.empty() && inputs.back().second.Is(Kind::kNone)) inputs.pop_back();
    for (const auto& [input, value] : inputs) {
      node_.inputs.push_back(call_.Input(
          value, value.is_number() ? DTypeOfNumber(value, *input) : DTypeOfTensor(value, *input)));
    }
  }

  void RefuseWhatIsLeft() {
    for (const std::string_view name : kRedundantAttributes) named_.erase(name);
    named_.merge(positional_);
    for (const auto& [name, value] : named_) {
      const bool is_neutral =
          value.is_number()
              ? std::ranges::count(kNeutralAttributes, std::pair(name, value.number())) > 0
              : value.Is(Kind::kNone) ||
                    (name.ends_with("format") && (Says(value, "NCHW") || Says(value, "NCDHW")));
      if (is_neutral) continue;
      writer_.Refuse(Refusals::Kind::kAttribute, fmt::format("{}.{}", call_.op(), Printable(name)));
    }
  }

  Value AddOutputs() {
    const int declared = call_.result_type().items_size();
    const auto& outputs = schema_.outputs;
    const bool is_listed = !outputs.empty() && !IsVariadic(outputs.back().arity);
    // Later releases also return GroupNorm's statistics.
    const size_t count = is_listed                   ? outputs.size()
                         : call_.op() == "GroupNorm" ? 1
                                                     : std::max(declared, 1);
    Values results;
    for (size_t i = 0; i < count; ++i) {
      const std::string& name = node_.outputs.emplace_back(writer_.NewName(call_.op()));
      if (!is_listed || !outputs[i].is_hidden) results.push_back(Value::Symbol(name));
    }
    results.resize(std::max(declared, 1), Value(Kind::kForeign));
    return declared > 0 ? Value::Tuple(std::move(results)) : results[0];
  }

  OpCall& call_;
  NetworkWriter& writer_;
  const OpSchema& schema_;
  NodeSpec node_;
  Operands positional_, named_;  // Those that are still to be taken.
};

}  // namespace

Value ApplyBySchema(OpCall& call) { return SchemaCall(call, FindOp(call.op())->schema).Apply(); }

}  // namespace opserve::mindir_import
