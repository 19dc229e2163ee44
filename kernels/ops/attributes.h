// An op lists its attributes once, and that list drives parsing, checks and the op reference.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/core/network_spec.h"

namespace opserve {

// Keeps the sums and products of attributes far from overflow.
inline constexpr int64_t kMaxAttribute = INT32_MAX;

// Rules. Each says in words what it accepts, and parses exactly that.

struct Boolean {
  std::string Describe() const;
  std::optional<bool> Parse(const Attr& attr) const;
};

// ONNX's flags, which are integers.
struct Flag {
  std::string Describe() const;
  std::optional<bool> Parse(const Attr& attr) const;
};

struct Integer {
  int64_t min = -kMaxAttribute, max = kMaxAttribute;

  std::string Describe() const;
  std::optional<int64_t> Parse(const Attr& attr) const;
};

struct Real {
  std::string Describe() const;
  std::optional<double> Parse(const Attr& attr) const;
};

struct Reals {
  std::string Describe() const;
  std::optional<std::vector<double>> Parse(const Attr& attr) const;
};

// In (0, 1].
struct Fraction {
  std::string Describe() const;
  std::optional<double> Parse(const Attr& attr) const;
};

struct Integers {
  Integer each;
  int count = 0;  // 0 is any number.
  // Whether one bare integer may stand for all `count` of them, or for a list of one.
  bool or_one = false;

  std::string Describe() const;
  std::optional<Dims> Parse(const Attr& attr) const;
};

struct IntegerPairs {
  Integer each;

  std::string Describe() const;
  std::optional<std::vector<Dims>> Parse(const Attr& attr) const;
};

struct OneOf {
  std::vector<std::string_view> choices;
  bool ignores_case = false;

  std::string Describe() const;
  std::optional<std::string> Parse(const Attr& attr) const;
};

struct AnyDType {
  std::string Describe() const;
  std::optional<DType> Parse(const Attr& attr) const;
};

struct AttrInfo {
  std::string name;
  std::string accepts;
  std::string default_value;  // As JSON. Empty if the attribute is required.
  std::string doc;
};

// Fills an op's fields from a node's attributes or, given none, only describes them.
class AttrVisitor {
 public:
  AttrVisitor() = default;
  explicit AttrVisitor(const Attrs& given) : given_(&given) {}

  // The field's present value is the default.
  template <typename T, typename Rule>
  void Optional(std::string_view name, T& field, const Rule& rule, std::string_view doc) {
    Visit(name, field, rule, doc,
          fmt::format(std::is_same_v<T, std::string> || std::is_same_v<T, DType> ? "\"{}\"" : "{}",
                      field));
  }

  // For an attribute whose absence means something of its own.
  template <typename T, typename Rule>
  void Optional(std::string_view name, std::optional<T>& field, const Rule& rule,
                std::string_view doc) {
    Visit(name, field, rule, doc, "null");
  }

  template <typename T, typename Rule>
  void Required(std::string_view name, T& field, const Rule& rule, std::string_view doc) {
    Visit(name, field, rule, doc, "");
  }

  const std::vector<AttrInfo>& infos() const { return infos_; }

  // The first fault. An unknown attribute comes before all others, since it may be a misspelling.
  absl::Status Finish() const;

 private:
  template <typename T, typename Rule>
  void Visit(std::string_view name, T& field, const Rule& rule, std::string_view doc,
             std::string default_value) {
    const AttrInfo& info = infos_.emplace_back(
        AttrInfo{std::string(name), rule.Describe(), std::move(default_value), std::string(doc)});
    const Attr* attr = Find(info);
    if (attr == nullptr) return;
    if (auto parsed = rule.Parse(*attr)) {
      field = *std::move(parsed);  // NOLINT(bugprone-optional-value-conversion): T may be one.
    } else {
      Reject(info, *attr);
    }
  }

  const Attr* Find(const AttrInfo& info);
  void Reject(const AttrInfo& info, const Attr& attr);

  const Attrs* given_ = nullptr;
  std::vector<AttrInfo> infos_;
  absl::Status status_;
};

// `rules`, after its Attrs method, if it has one, has been through `visitor`.
template <typename Rules>
Rules Visited(Rules rules, AttrVisitor& visitor) {
  if constexpr (requires { rules.Attrs(visitor); }) rules.Attrs(visitor);
  return rules;
}

// An error about one attribute, whose name starts the message.
template <typename... Args>
absl::Status BadAttribute(std::string_view name, fmt::format_string<Args...> format,
                          Args&&... args) {
  const std::string problem = fmt::format(format, std::forward<Args>(args)...);
  return WithDetail(Error(Reason::kInvalidAttribute, "{} {}", name, problem), "attribute", name);
}

}  // namespace opserve
