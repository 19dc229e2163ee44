#include "server/import/mindir/network_writer.h"

#include <algorithm>

#include "kernels/compiler/network_limits.h"
#include "kernels/ops/registry.h"

namespace opserve::mindir_import {
namespace {

using Attribute = file::Attribute;
using Kind = Value::Kind;

constexpr int64_t kMaxChargedBytes = int64_t{256} << 20;
constexpr int64_t kBytesPerName = 128;

template <typename Repeated, typename T>
T FirstOr(const Repeated& items, const T& otherwise) {
  return items.empty() ? otherwise : items[0];
}

bool IsSequence(const Attribute& type) {
  return type.kind() == Attribute::TUPLE || type.kind() == Attribute::LIST;
}

// Takes the next of `numbers` for a tensor of this shape.
Value Nest(std::span<const int64_t> shape, DType dtype, std::span<const double>& numbers) {
  if (!shape.empty()) {
    Values items;
    for (int64_t i = 0; i < shape[0]; ++i) items.push_back(Nest(shape.subspan(1), dtype, numbers));
    return Value::Tuple(std::move(items));
  }
  const double number = numbers.front();
  numbers = numbers.subspan(1);
  if (IsFloat(dtype)) return Value::Real(number);
  if (dtype == DType::kBool) return Value::Boolean(number != 0);
  return Value::Integer(number >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(number));
}

}  // namespace

bool NetworkWriter::Charge(int64_t bytes) {
  charged_bytes_ = std::min(charged_bytes_ + bytes, kMaxChargedBytes + 1);
  if (charged_bytes_ > kMaxChargedBytes && status().ok()) {
    Fail(Error(Reason::kLimitExceeded,
               "with its calls expanded, the model's nodes pass the fixed limit of {}",
               FormatBytes(kMaxChargedBytes)));
  }
  return status().ok();
}

Value NetworkWriter::Refuse(Refusals::Kind kind, std::string_view what, std::string_view note) {
  refusals().Add(kind, what, note);
  return Value(Kind::kRefused);
}

std::optional<TensorType> NetworkWriter::TypeOf(const file::Tensor& tensor, std::string_view user) {
  const std::optional<DType> dtype = DTypeNumbered(tensor.element_type());
  if (!dtype || tensor.compression() != 0 || !tensor.quantization().empty()) {
    Refuse(Refusals::Kind::kType,
           dtype ? "compressed or quantized tensors" : ElementTypeName(tensor.element_type()),
           user);
    return std::nullopt;
  }
  TensorType type{*dtype, {tensor.sizes().begin(), tensor.sizes().end()}};
  const absl::Status valid = ValidateType(type);
  if (valid.ok()) return type;
  Fail(WithContext(valid, user));
  return std::nullopt;
}

Value NetworkWriter::ReadTensor(const file::Tensor& tensor) {
  const std::optional<TensorType> type = TypeOf(tensor, "a constant");
  if (!type || !Charge(kBytesPerName)) return Value(Kind::kRefused);
  if (!HasElements(tensor) && type->shape.empty()) return Value::OfDType(type->dtype);
  const std::string name = NewName("constant");
  const absl::StatusOr<model_import::Extent> elements = ElementsOf(tensor, source());
  AddParameter(name,
               elements.ok() ? ReadElements(*type, {*elements}, source()) : elements.status());
  return Value::Symbol(name);
}

Value NetworkWriter::Read(const Attribute& constant) {
  switch (constant.kind()) {
    case Attribute::NONE: return {};
    case Attribute::MEMORY_STATE:
    case Attribute::IO_STATE: return Value(Kind::kState);
    case Attribute::BOOL:
      return Value::Boolean(FirstOr(constant.integers(), constant.integer()) != 0);
    case Attribute::INT8:
    case Attribute::INT16:
    case Attribute::INT32:
    case Attribute::INT64:
    case Attribute::UINT8:
    case Attribute::UINT16:
    case Attribute::UINT32:
    case Attribute::UINT64: return Value::Integer(FirstOr(constant.integers(), constant.integer()));
    case Attribute::FLOAT32: return Value::Real(FirstOr(constant.float32s(), constant.float32()));
    case Attribute::FLOAT64: return Value::Real(FirstOr(constant.float64s(), constant.float64()));
    case Attribute::STRING: return Value::Text(FirstOr(constant.texts(), constant.text()));
    case Attribute::TENSOR:
      if (constant.tensors_size() == 1) return ReadTensor(constant.tensors(0));
      break;
    case Attribute::TUPLE:
    case Attribute::LIST: {
      Values items;
      for (const Attribute& item : constant.items()) {
        if (!Charge(kBytesPerName)) break;
        items.push_back(Read(item));
      }
      return Value::Tuple(std::move(items));
    }
    default: break;
  }
  return Value(Kind::kForeign);
}

void NetworkWriter::Declare(const Value& value, const file::Tensor& type, bool is_scalar) {
  if (!value.Is(Kind::kSymbol)) return;
  if (!DTypeOf(value.text())) DeclareDType(value.text(), DTypeNumbered(type.element_type()));
  if (is_scalar) return DeclareShape(value.text(), {});
  if (type.sizes_size() > kMaxRank) return;
  const Dims shape(type.sizes().begin(), type.sizes().end());
  if (ValidateType({.shape = shape}, Sizes::kMayBeDynamic).ok()) DeclareShape(value.text(), shape);
}

void NetworkWriter::Declare(const Value& value, const Attribute& type) {
  if (!type.tensors().empty()) {
    return Declare(value, type.tensors(0), type.kind() == Attribute::SCALAR);
  }
  if (!value.Is(Kind::kTuple) || std::ssize(value.items()) != type.items_size()) return;
  for (int i = 0; i < type.items_size(); ++i) Declare(value.items()[i], type.items(i));
}

Value NetworkWriter::Placeholder(const Attribute& type) {
  if (!Charge(kBytesPerName)) return Value(Kind::kRefused);
  if (!IsSequence(type) || type.sequence().has_dynamic_length())
    return Value::Symbol(NewName("refused"));
  Values items;
  for (const Attribute& item : type.items()) items.push_back(Placeholder(item));
  return Value::Tuple(std::move(items));
}

std::optional<DType> NetworkWriter::NaturalDType(const Value& value) const {
  switch (value.kind()) {
    case Kind::kBoolean: return DType::kBool;
    case Kind::kInteger: return DType::kInt64;
    case Kind::kReal: return DType::kFloat32;
    case Kind::kSymbol: return DTypeOf(value.text());
    case Kind::kTuple: break;
    default: return std::nullopt;
  }
  std::optional<DType> dtype;
  for (const Value& item : value.items()) dtype = std::max(dtype, NaturalDType(item));
  return dtype.value_or(DType::kInt64);
}

std::string NetworkWriter::Number(const Value& number, DType dtype) {
  const bool is_whole = number.is_whole();
  if (dtype == DType::kInt64 && is_whole) {  // A double would round it.
    std::string name = NewName("constant");
    absl::StatusOr<Tensor> tensor = source().allocate({dtype, {}});
    if (tensor.ok()) tensor->elements<int64_t>()[0] = number.integer();
    AddParameter(name, std::move(tensor));
    return name;
  }
  if (IsRepresentable(number.number(), dtype))
    return Reals({dtype, {}}, ValuesOfReals(dtype, std::array{number.number()}));
  return Op("Cast", {Number(number, is_whole ? DType::kInt64 : DType::kFloat64)},
            {{"dtype", ToAttr(dtype)}}, dtype);
}

std::string NetworkWriter::Materialize(const Value& value, std::string_view user,
                                       std::optional<DType> dtype) {
  if (!Charge(kBytesPerName)) return LeftOut();
  if (value.Is(Kind::kSymbol)) {
    if (!dtype || dtype == DTypeOf(value.text())) return value.text();
    return Op("Cast", {value.text()}, {{"dtype", ToAttr(*dtype)}}, dtype);
  }
  const DType wanted = dtype.value_or(NaturalDType(value).value_or(DType::kInt64));
  if (value.is_number()) return Number(value, wanted);
  if (!value.Is(Kind::kTuple)) {
    if (!value.Is(Kind::kRefused)) {
      Refuse(Refusals::Kind::kOperand, user,
             fmt::format("it needs a tensor, got {}", Describe(value)));
    }
    return NewName("refused");
  }
  if (std::ranges::all_of(value.items(), &Value::is_whole)) {
    Dims numbers;
    for (const Value& item : value.items()) numbers.push_back(item.integer());
    return Materialize(Value::Symbol(Ints(numbers)), user, wanted);
  }
  const std::string first_axis = Ints({0});
  std::vector<std::string> rows;
  for (const Value& item : value.items()) {
    rows.push_back(Op("onnx.Unsqueeze", {Materialize(item, user, wanted), first_axis}));
  }
  return Op("onnx.Concat", std::move(rows), {{"axis", ToAttr(0)}});
}

Value NetworkWriter::Literal(const Value& value) const {
  constexpr int64_t kMostElements = 64;
  return MapLeaves(value, [&](const Value& leaf) {
    const Tensor* tensor = leaf.Is(Kind::kSymbol) ? FindParameter(leaf.text()) : nullptr;
    if (tensor == nullptr || tensor->type().rank() > 2 || IsComplex(tensor->dtype())) return leaf;
    Dims sizes = tensor->shape();
    std::ranges::replace(sizes, 0, 1);  // Empty rows count too.
    if (Product(sizes) > kMostElements) return leaf;
    const std::vector<double> all = tensor->ToValues();
    std::span<const double> numbers = all;
    return Nest(tensor->shape(), tensor->dtype(), numbers);
  });
}

std::string NetworkWriter::Op(std::string_view op, std::vector<std::string> inputs, Attrs attrs,
                              std::optional<DType> dtype) {
  std::string output = NewName(op);
  DeclareDType(output, dtype || inputs.empty() ? dtype : DTypeOf(inputs[0]));
  Add({std::string(op), std::move(inputs), {output}, std::move(attrs)});
  return output;
}

void NetworkWriter::Add(NodeSpec node) {
  int64_t bytes = sizeof node;
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string& name : *names) bytes += kBytesPerName + std::ssize(name);
  }
  if (Charge(bytes)) Append(std::move(node));
}

absl::flat_hash_set<std::string> Prune(std::vector<NodeSpec>& nodes,
                                       std::span<const std::string> outputs) {
  absl::flat_hash_set<std::string> read(outputs.begin(), outputs.end());
  const auto is_read = [&](const std::string& name) { return read.contains(name); };
  std::vector<NodeSpec> kept;
  for (; !nodes.empty(); nodes.pop_back()) {
    NodeSpec& node = nodes.back();
    if (node.subgraphs.empty() && std::ranges::none_of(node.outputs, is_read)) continue;
    const std::vector<OutputSchema>& declared = FindOp(node.op)->schema.outputs;
    while (!node.outputs.empty() && node.outputs.size() <= declared.size() &&
           declared[node.outputs.size() - 1].arity == Arity::kOptional &&
           !is_read(node.outputs.back())) {
      node.outputs.pop_back();
    }
    read.insert(node.inputs.begin(), node.inputs.end());
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  nodes = std::move(kept);
  return read;
}

}  // namespace opserve::mindir_import
