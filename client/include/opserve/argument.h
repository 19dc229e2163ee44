// What the typed functions of ops.h take, and how they find their client.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "opserve/api.h"
#include "opserve/client.h"

namespace opserve::client {

// While it lives, this thread's typed ops take its options, and its client unless an input is a
// Tensor. Layers make their parameters on that client too. Scopes nest.
class OPSERVE_API Scope {
 public:
  explicit Scope(Client client, CallOptions options = {});
  // Keeps the client of the enclosing scope.
  explicit Scope(CallOptions options);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

  // These are the innermost scope's. With none, the first throws and the second is empty.
  static Client client();
  static CallOptions options();

 private:
  Client client_;
  CallOptions options_;
  const Scope* enclosing_;
};

// An input of a typed op.
class OPSERVE_API Argument {
 public:
  // NOLINTBEGIN(google-explicit-constructor): inputs are written as they are.
  Argument(Tensor tensor) : value_(Operand(std::move(tensor))) {}
  Argument(Array array) : value_(Operand(std::move(array))) {}
  Argument(Init init) : value_(Operand(std::move(init))) {}
  // A scalar, in the dtype of the op's first other input. As in MindSpore, a fraction beside
  // integers is float32. Finding a Tensor's dtype waits for it.
  Argument(bool number) : value_(Operand(Array::FromDoubles({DType::kBool}, {1.0 * number}))) {}
  Argument(std::signed_integral auto number) : value_(static_cast<int64_t>(number)) {}
  Argument(std::unsigned_integral auto number) : value_(static_cast<uint64_t>(number)) {}
  Argument(std::floating_point auto number) : value_(static_cast<double>(number)) {}
  // An int64 vector, such as the shape that one of ONNX's ops reads.
  Argument(std::initializer_list<int64_t> values)
      : Argument(Array({std::ssize(values)}, std::vector(values))) {}
  // An optional input of ONNX's that is left out, before one that is given.
  Argument(std::nullopt_t) : Argument(Array({0}, std::vector<float>())) {}
  // NOLINTEND(google-explicit-constructor)

  // For an input with a dtype of its own, such as an index, which a scalar then takes.
  Argument As(DType dtype) const;
  // For one that also takes float64, which a fraction then stays beside float64 data.
  Argument AsOrWider(DType dtype) const;

 private:
  friend class TypedCall;

  std::variant<Operand, int64_t, uint64_t, double> value_;
  bool has_own_dtype_ = false;
};

// For a variadic input.
struct Arguments : std::vector<Argument> {
  Arguments(std::initializer_list<Argument> inputs) : vector(inputs) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Arguments(const std::vector<Tensor>& inputs) : vector(inputs.begin(), inputs.end()) {}
};

// An attribute that is a list. Where the op allows it, one bare item stands for all.
template <typename Item>
struct ListOf {
  // NOLINTBEGIN(google-explicit-constructor): attributes are written as literals.
  ListOf(std::nullopt_t) {}
  ListOf(std::initializer_list<Item> items) : ListOf(std::vector<Item>(items)) {}
  ListOf(const std::vector<Item>& items) : value(Attr(items)) {}
  ListOf(Item item)
    requires std::is_arithmetic_v<Item>
      : value(Attr(item)) {}
  // NOLINTEND(google-explicit-constructor)

  std::optional<Attr> value;
};

using Ints = ListOf<int64_t>;
using Reals = ListOf<double>;
using IntPairs = ListOf<std::vector<int64_t>>;

// The results of an op that gives `kCount` of them.
template <size_t kCount>
using Outputs = std::conditional_t<kCount == 1, Tensor, std::array<Tensor, kCount>>;

// One call of an op, as ops.h puts it together.
class OPSERVE_API TypedCall {
 public:
  explicit TypedCall(const char* op) : op_(op) {}

  TypedCall& Input(const Argument& input);
  TypedCall& Input(const Arguments& inputs);

  TypedCall& Set(const char* name, Attr value);
  TypedCall& Set(const char* name, DType dtype);
  template <typename T>
  TypedCall& Set(const char* name, const std::optional<T>& value) {
    return value ? Set(name, *value) : *this;
  }
  template <typename Item>
  TypedCall& Set(const char* name, const ListOf<Item>& list) {
    return Set(name, list.value);
  }

  // With no count, it waits for the server to tell one.
  std::vector<Tensor> Send(std::optional<int> output_count) const;

  template <size_t kCount>
  Outputs<kCount> Send() const {
    const std::vector<Tensor> outputs = Send(kCount);
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return Outputs<kCount>{outputs[kIndex]...};
    }(std::make_index_sequence<kCount>());
  }

 private:
  std::string op_;
  std::vector<Argument> inputs_;
  Attrs attrs_;
};

// The key of a random op. One seed always gives the same values.
OPSERVE_API Array RandomKey(uint64_t seed);

template <typename A, typename B>
concept TensorOperands = (std::same_as<A, Tensor> && std::convertible_to<B, Argument>) ||
                         (std::same_as<B, Tensor> && std::convertible_to<A, Argument>);

// These broadcast and promote as their ops do. Equality is ops::Equal.
#define OPSERVE_OPERATOR(symbol, op)                                               \
  template <typename A, TensorOperands<A> B>                                       \
  Tensor operator symbol(const A& x, const B& y) {                                 \
    return TypedCall(op).Input(Argument(x)).Input(Argument(y)).template Send<1>(); \
  }
OPSERVE_OPERATOR(+, "Add")
OPSERVE_OPERATOR(-, "Sub")
OPSERVE_OPERATOR(*, "Mul")
OPSERVE_OPERATOR(/, "Div")
OPSERVE_OPERATOR(<, "Less")
OPSERVE_OPERATOR(<=, "LessEqual")
OPSERVE_OPERATOR(>, "Greater")
OPSERVE_OPERATOR(>=, "GreaterEqual")
#undef OPSERVE_OPERATOR

inline Tensor operator-(const Tensor& x) { return TypedCall("Neg").Input(Argument(x)).Send<1>(); }
inline Tensor& operator+=(Tensor& x, const auto& y) { return x = x + y; }
inline Tensor& operator-=(Tensor& x, const auto& y) { return x = x - y; }
inline Tensor& operator*=(Tensor& x, const auto& y) { return x = x * y; }
inline Tensor& operator/=(Tensor& x, const auto& y) { return x = x / y; }

}  // namespace opserve::client
