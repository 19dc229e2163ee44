// Keys for the compiler's tables: bytes that are equal only for equal things.
#pragma once

#include <bit>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "kernels/core/shape.h"

namespace opserve {

// Takes numbers, enums, ranges, optionals, tuples, and any struct whose Fields() ties its members.
class KeyWriter {
 public:
  // Appends to `key`.
  explicit KeyWriter(std::string& key) : key_(key) {}

  template <typename... Parts>
  void Write(const Parts&... parts) {
    Staging staging{key_};
    (staging.Add(parts), ...);
    staging.Flush();
  }

 private:
  // Appending a byte at a time to a string would be a tenth of a compile's time.
  struct Staging {
    static constexpr size_t kMaxVarintBytes = 10;

    explicit Staging(std::string& key) : key(key) {}

    template <typename T>
    void Add(const T& part) {
      if constexpr (std::is_same_v<T, double>) {
        AddVarint(std::bit_cast<uint64_t>(part));
      } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
        AddVarint(static_cast<uint64_t>(part));
      } else if constexpr (std::is_convertible_v<T, std::string_view>) {
        AddVarint(std::string_view(part).size());
        Flush();
        key += part;
      } else if constexpr (requires { part.Fields(); }) {
        Add(part.Fields());
      } else if constexpr (std::is_same_v<T, TensorType>) {
        Add(std::tie(part.dtype, part.shape));
      } else if constexpr (std::ranges::sized_range<T>) {
        AddVarint(std::ranges::size(part));
        for (const std::ranges::range_value_t<T>& item : part) Add(item);
      } else if constexpr (requires { part.has_value(); }) {
        AddVarint(part.has_value());
        if (part) Add(*part);
      } else if constexpr (!std::is_empty_v<T>) {
        std::apply([&](const auto&... members) { (Add(members), ...); }, part);
      }
    }

    void AddVarint(uint64_t number) {
      if (size + kMaxVarintBytes > sizeof(bytes)) Flush();
      size_t end = size;
      for (; number >= 0x80; number >>= 7) bytes[end++] = static_cast<char>(number | 0x80);
      bytes[end] = static_cast<char>(number);
      size = end + 1;
    }

    void Flush() { key.append(bytes, std::exchange(size, 0)); }

    std::string& key;
    size_t size = 0;
    char bytes[256];
  };

  std::string& key_;
};

}  // namespace opserve
