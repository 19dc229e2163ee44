#include "server/inference/rest/tensor_json.h"

#include <absl/strings/charconv.h>
#include <absl/strings/strip.h>
#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "server/transport/http/json_source.h"

namespace opserve::http {
namespace {

// Of a text that is known to be valid JSON.
bool IsSeparator(char c) { return c == ',' || c <= ' ' || c == '[' || c == ']'; }

template <typename T>
std::optional<T> TakeInteger(std::string_view& text) {
  const char* const end = text.data() + text.size();
  T value = 0;
  // -0 is an unsigned integer too.
  const auto [next, error] = std::from_chars(text.data() + text.starts_with("-0"), end, value);
  if (error != std::errc() || (next != end && !IsSeparator(*next))) return std::nullopt;
  text = {next, end};
  return value;
}

std::optional<double> TakeFloat(std::string_view& text) {
  const char* const begin = std::to_address(text.begin());
  const char* const end = begin + text.size();
  double value = 0;
  if (const auto [next, error] = std::from_chars(begin, end, value);
      error != std::errc::invalid_argument) {
    if (error == std::errc::result_out_of_range) {
      absl::from_chars(begin, next, value);  // It tells an underflow from an overflow.
      if (std::abs(value) > 1) return std::nullopt;
    }
    if (std::string_view(begin, next) == "-0") value = 0;  // An integer has no such sign.
    text = {next, end};
    return value;
  }
  if (absl::ConsumePrefix(&text, R"("NaN")")) return NAN;
  if (absl::ConsumePrefix(&text, R"("Infinity")")) return INFINITY;
  if (absl::ConsumePrefix(&text, R"("-Infinity")")) return -INFINITY;
  return std::nullopt;
}

// Takes the value off the front of `text`, if it is a T.
template <typename T>
std::optional<T> TakeElement(std::string_view& text) {
  if constexpr (std::is_same_v<T, bool>) {
    if (absl::ConsumePrefix(&text, "true")) return true;
    if (absl::ConsumePrefix(&text, "false")) return false;
  } else if constexpr (std::is_integral_v<T>) {
    return TakeInteger<T>(text);
  } else if (const std::optional<double> value = TakeFloat(text)) {
    return static_cast<T>(*value);
  }
  return std::nullopt;
}

template <typename T>
std::string ExpectedElement(std::string_view given) {
  if constexpr (std::is_same_v<T, bool>) {
    return "true or false";
  } else if constexpr (std::is_integral_v<T>) {
    return fmt::format("an integer from {} to {}", std::numeric_limits<T>::min(),
                       std::numeric_limits<T>::max());
  } else {
    const bool is_number = given.find_first_of("-0123456789") == 0;
    return is_number ? "a number within the range of FP64" : "a number";
  }
}

template <typename T>
absl::Status ReadInto(std::span<T> elements, std::string_view text, std::string_view what) {
  for (T& element : elements) {
    while (IsSeparator(text.front())) text.remove_prefix(1);
    const std::optional<T> value = TakeElement<T>(text);
    if (!value) {
      const std::string_view given = text.starts_with('{') ? "an object" : FirstLexeme(text);
      return Error(Reason::kInvalidRequest, "element {} of {} must be {}, got {:.60}",
                   &element - elements.data(), what, ExpectedElement<T>(given), given);
    }
    element = *value;
  }
  return absl::OkStatus();
}

// With the comma before it.
constexpr int kMaxElementBytes = 32;

char* WriteText(std::string_view text, char* out) { return std::ranges::copy(text, out).out; }

// Callers read doubles, so a narrower float is written with a double's digits.
char* WriteFloat(double value, char* out) {
  if (!std::isfinite(value)) {
    return WriteText(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity", out);
  }
  char* const end = fmt::format_to(out, FMT_COMPILE("{}"), value);
  // Or else it would be read as an integer, and -0 as 0.
  const bool is_whole = std::none_of(out, end, [](char c) { return c == '.' || c == 'e'; });
  return is_whole ? WriteText(".0", end) : end;
}

template <typename T>
char* WriteElement(const char* raw, char* out) {
  if constexpr (std::is_same_v<T, bool>) {
    return WriteText(*raw != 0 ? "true" : "false", out);
  } else {
    T element;
    std::memcpy(&element, raw, sizeof(T));
    if constexpr (std::is_integral_v<T>) {
      return std::to_chars(out, out + kMaxElementBytes, element).ptr;
    } else {
      return WriteFloat(static_cast<double>(element), out);
    }
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Buffer>> ReadElements(const Excerpt& data, DType dtype,
                                                     std::string_view what, Device& host) {
  ASSIGN_OR_RETURN(std::shared_ptr<Buffer> raw, host.Allocate(data.count * ByteSize(dtype)));
  RETURN_IF_ERROR(VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    return ReadInto(std::span<T>(reinterpret_cast<T*>(raw->data()), data.count), data.text, what);
  }));
  return raw;
}

absl::Status WriteElements(std::string_view raw, DType dtype, Body& body, Account& account) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) -> absl::Status {
    std::array<char, 16 << 10> text;
    char* end = WriteText("[", text.data());
    for (size_t at = 0; at < raw.size(); at += sizeof(T)) {
      if (at > 0) *end++ = ',';
      end = WriteElement<T>(raw.data() + at, end);
      if (end - text.data() < std::ssize(text) - kMaxElementBytes - 1) continue;
      RETURN_IF_ERROR(body.Append({text.data(), end}, account));
      end = text.data();
    }
    return body.Append({text.data(), WriteText("]", end)}, account);
  });
}

absl::Status WriteStrings(std::string_view raw, Body& body, Account& account) {
  RETURN_IF_ERROR(body.Append("[", account));
  while (!raw.empty()) {
    uint32_t length = 0;
    std::memcpy(&length, raw.data(), sizeof length);
    std::string text = Dump(raw.substr(sizeof length, length));
    raw.remove_prefix(sizeof length + length);
    if (!raw.empty()) text += ',';
    RETURN_IF_ERROR(body.Append(text, account));
  }
  return body.Append("]", account);
}

}  // namespace opserve::http
