#include "server/http/tensor_json.h"

#include <fmt/compile.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

namespace opserve::http {
namespace {

template <typename T>
std::optional<T> ElementOf(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean()) return value.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    if (value.is_number_unsigned()) {
      if (std::in_range<T>(value.get<uint64_t>())) return value.get<T>();
    } else if (value.is_number_integer() && std::in_range<T>(value.get<int64_t>())) {
      return value.get<T>();
    }
  } else {
    if (value.is_number()) return static_cast<T>(value.get<double>());
    if (value == "NaN") return static_cast<T>(NAN);
    if (value == "Infinity") return static_cast<T>(INFINITY);
    if (value == "-Infinity") return static_cast<T>(-INFINITY);
  }
  return std::nullopt;
}

template <typename T>
std::string ExpectedElement() {
  if constexpr (std::is_same_v<T, bool>) {
    return "true or false";
  } else if constexpr (std::is_integral_v<T>) {
    return fmt::format("an integer from {} to {}", std::numeric_limits<T>::min(),
                       std::numeric_limits<T>::max());
  } else {
    return "a number";
  }
}

template <typename T>
absl::Status AppendElements(const Json& data, std::string_view what, std::string& raw) {
  for (const Json& value : data) {
    if (value.is_array()) {
      RETURN_IF_ERROR(AppendElements<T>(value, what, raw));
    } else if (const std::optional<T> element = ElementOf<T>(value)) {
      raw.append(reinterpret_cast<const char*>(&*element), sizeof(T));
    } else {
      return Mismatch(fmt::format("element {} of {}", raw.size() / sizeof(T), what),
                      ExpectedElement<T>(), value);
    }
  }
  return absl::OkStatus();
}

// Callers read doubles, so a narrower float is written with a double's digits.
void WriteFloat(double value, std::string& text) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  char digits[32];
  const std::string_view number(digits, fmt::format_to(digits, FMT_COMPILE("{}"), value));
  text += number;
  // Or else it would be read as an integer, and -0 as 0.
  if (number.find_first_of(".e") == std::string_view::npos) text += ".0";
}

}  // namespace

absl::StatusOr<std::string> ReadElements(const Json& data, DType dtype, std::string_view what) {
  std::string raw;
  RETURN_IF_ERROR(VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    return AppendElements<T>(data, what, raw);
  }));
  return raw;
}

void WriteElements(std::string_view raw, DType dtype, std::string& text) {
  text += '[';
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    for (size_t at = 0; at < raw.size(); at += sizeof(T)) {
      if (at > 0) text += ',';
      T element;
      std::memcpy(&element, raw.data() + at, sizeof(T));
      if constexpr (std::is_same_v<T, bool>) {
        text += raw[at] != 0 ? "true" : "false";
      } else if constexpr (std::is_integral_v<T>) {
        text += std::to_string(element);
      } else {
        WriteFloat(static_cast<double>(element), text);
      }
    }
  });
  text += ']';
}

void WriteStrings(std::string_view raw, std::string& text) {
  Json strings = Json::array();
  while (!raw.empty()) {
    uint32_t length = 0;
    std::memcpy(&length, raw.data(), sizeof length);
    strings.push_back(raw.substr(sizeof length, length));
    raw.remove_prefix(sizeof length + length);
  }
  text += Dump(strings);
}

}  // namespace opserve::http
