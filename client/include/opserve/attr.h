// The attributes of an op: {{"kernel_size", 3}, {"stride", {1, 2}}, {"pad_mode", "same"}}.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace opserve::client {

// A boolean, a number, a string or a list of attributes. Braces always make a list.
class Attr {
 public:
  using List = std::vector<Attr>;
  using Value = std::variant<bool, double, std::string, List>;

  // NOLINTBEGIN(google-explicit-constructor): attributes are written as literals.
  Attr() : value_(List()) {}
  Attr(bool value) : value_(value) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Attr(T value) : value_(static_cast<double>(value)) {}
  Attr(const char* value) : value_(std::string(value)) {}
  Attr(std::string value) : value_(std::move(value)) {}
  Attr(std::initializer_list<Attr> items) : value_(List(items)) {}
  template <typename T>
  Attr(const std::vector<T>& items) : value_(List(items.begin(), items.end())) {}
  // NOLINTEND(google-explicit-constructor)

  const Value& value() const { return value_; }

 private:
  Value value_;
};

using Attrs = std::map<std::string, Attr>;

}  // namespace opserve::client
