#include "opserve/argument.h"

#include "client/lib/bridge.h"

namespace opserve::client {
namespace {

thread_local const Scope* innermost = nullptr;

DType DTypeOfOperand(const Operand& operand, const CallOptions& options) {
  if (const auto* tensor = std::get_if<Tensor>(&operand)) return tensor->Type(options).dtype;
  const auto* array = std::get_if<Array>(&operand);
  return array != nullptr ? array->type().dtype : std::get<Init>(operand).type.dtype;
}

opserve::DType ToCore(DType dtype) { return internal::ToCore({dtype}).dtype; }

Array ScalarOf(double number, DType dtype) {
  return Array::FromDoubles({dtype}, ValuesOfReals(ToCore(dtype), {&number, 1}));
}

// A double cannot hold every 64-bit integer.
Array ScalarOf(std::integral auto number, DType dtype) {
  if (dtype == DType::kInt64 && std::in_range<int64_t>(number)) {
    return {Shape(), std::vector{static_cast<int64_t>(number)}};
  }
  if (dtype == DType::kUint64 && std::in_range<uint64_t>(number)) {
    return {Shape(), std::vector{static_cast<uint64_t>(number)}};
  }
  return ScalarOf(static_cast<double>(number), dtype);
}

}  // namespace

Scope::Scope(Client client, CallOptions options)
    : client_(std::move(client)),
      options_(std::move(options)),
      enclosing_(std::exchange(innermost, this)) {}

Scope::Scope(CallOptions options) : Scope(client(), std::move(options)) {}

Scope::~Scope() { innermost = enclosing_; }

Client Scope::client() {
  if (innermost != nullptr) return innermost->client_;
  internal::Throw(Reason::kInvalidRequest,
                  "there is no client to use: give the op a Tensor, or call it inside a Scope");
}

CallOptions Scope::options() { return innermost != nullptr ? innermost->options_ : CallOptions(); }

Argument Argument::As(DType dtype) const {
  Argument typed = *this;
  typed.has_own_dtype_ = true;
  if (const auto* integer = std::get_if<int64_t>(&value_)) {
    typed.value_ = ScalarOf(*integer, dtype);
  } else if (const auto* natural = std::get_if<uint64_t>(&value_)) {
    typed.value_ = ScalarOf(*natural, dtype);
  } else if (const auto* real = std::get_if<double>(&value_)) {
    typed.value_ = ScalarOf(*real, IsInexact(ToCore(dtype)) ? dtype : DType::kFloat32);
  }
  return typed;
}

Argument Argument::AsOrWider(DType dtype) const {
  Argument typed = As(dtype);
  if (std::holds_alternative<double>(value_)) typed.value_ = value_;
  return typed;
}

TypedCall& TypedCall::Input(const Argument& input) {
  inputs_.push_back(input);
  return *this;
}

TypedCall& TypedCall::Input(const Arguments& inputs) {
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  return *this;
}

TypedCall& TypedCall::Set(const char* name, Attr value) {
  attrs_.insert_or_assign(name, std::move(value));
  return *this;
}

TypedCall& TypedCall::Set(const char* name, DType dtype) {
  return Set(name, Attr(std::string(NameOf(ToCore(dtype)))));
}

std::vector<Tensor> TypedCall::Send(std::optional<int> output_count) const {
  const CallOptions options = Scope::options();
  const Tensor* resident = nullptr;
  const Operand* data = nullptr;
  for (const Argument& input : inputs_) {
    const auto* operand = std::get_if<Operand>(&input.value_);
    if (resident == nullptr) resident = std::get_if<Tensor>(operand);
    if (data == nullptr && !input.has_own_dtype_) data = operand;
  }
  const Client client = resident != nullptr ? resident->client() : Scope::client();

  std::vector<Operand> operands;
  for (const Argument& input : inputs_) {
    DType dtype = DType::kInt64;
    if (data != nullptr && !std::holds_alternative<Operand>(input.value_)) {
      dtype = DTypeOfOperand(*data, options);
    }
    if (input.has_own_dtype_ && dtype != DType::kFloat64) dtype = DType::kFloat32;
    operands.push_back(
        std::get<Operand>(input.As(dtype == DType::kBool ? DType::kInt64 : dtype).value_));
  }
  if (!output_count) output_count = client.OutputTypes(op_, operands, attrs_, options).size();
  return client.CallMany(op_, operands, *output_count, attrs_, options);
}

Array RandomKey(uint64_t seed) {
  const auto low = static_cast<uint32_t>(seed), high = static_cast<uint32_t>(seed >> 32);
  return {{6}, std::vector<uint32_t>{low, high, 0, 0, 0, 0}};
}

}  // namespace opserve::client
