// Keys for the compiler's tables: bytes that are equal only for equal things.
#pragma once

#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>

#include "kernels/core/shape.h"

namespace opserve {

// Takes numbers, enums, ranges, optionals, tuples, and any struct whose Fields() ties its members.
class KeyWriter {
 public:
  // Appends to `key`.
  explicit KeyWriter(std::string& key) : key_(key) {}

  template <typename... Parts>
  void Write(const Parts&... parts) {
    (WriteOne(parts), ...);
  }

 private:
  template <typename T>
  void WriteOne(const T& part) {
    if constexpr (std::is_floating_point_v<T>) {
      key_.append(reinterpret_cast<const char*>(&part), sizeof(part));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      WriteVarint(static_cast<uint64_t>(part));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      WriteVarint(std::string_view(part).size());
      key_ += part;
    } else if constexpr (requires { part.Fields(); }) {
      WriteOne(part.Fields());
    } else if constexpr (std::is_same_v<T, TensorType>) {
      Write(part.dtype, part.shape);
    } else if constexpr (std::ranges::sized_range<T>) {
      WriteVarint(std::ranges::size(part));
      for (const std::ranges::range_value_t<T>& item : part) WriteOne(item);
    } else if constexpr (requires { part.has_value(); }) {
      WriteVarint(part.has_value());
      if (part) WriteOne(*part);
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([&](const auto&... members) { Write(members...); }, part);
    }
  }

  void WriteVarint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) key_ += static_cast<char>(number | 0x80);
    key_ += static_cast<char>(number);
  }

  std::string& key_;
};

}  // namespace opserve
