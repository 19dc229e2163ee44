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

// These two take any letter case.
struct OneOf {
  std::vector<std::string_view> choices;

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

// A field as an attribute that parses to it.
template <typename T>
Attr ToAttr(const T& field) {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, std::string>) {
    return {field};
  } else if constexpr (std::is_same_v<T, DType>) {
    return {std::string(NameOf(field))};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return {static_cast<double>(field)};
  } else {
    Attr::List items;
    for (const auto& item : field) items.push_back(ToAttr(item));
    return {std::move(items)};
  }
}

// Fills an op's fields from a node's attributes or, given none, only describes them.
class AttrVisitor {
 public:
  AttrVisitor() = default;
  // With `resolved`, it also writes there the value that each field ends up with.
  explicit AttrVisitor(const Attrs& given, Attrs* resolved = nullptr)
      : given_(&given), resolved_(resolved) {}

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
    if (attr != nullptr) {
      auto parsed = rule.Parse(*attr);
      if (!parsed) return Reject(info, *attr);
      field = *std::move(parsed);  // NOLINT(bugprone-optional-value-conversion): T may be one.
    }
    if (resolved_ == nullptr) return;
    if constexpr (requires { field.has_value(); }) {
      if (field.has_value()) resolved_->emplace(name, ToAttr(*field));
    } else {
      resolved_->emplace(name, ToAttr(field));
    }
  }

  const Attr* Find(const AttrInfo& info);
  void Reject(const AttrInfo& info, const Attr& attr);

  const Attrs* given_ = nullptr;
  Attrs* resolved_ = nullptr;
  std::vector<AttrInfo> infos_;
  absl::Status status_;
};

// `rules`, after its Attrs method, if it has one, has been through `visitor`.
template <typename Rules>
Rules Visited(Rules rules, AttrVisitor& visitor) {
  if constexpr (requires { rules.Attrs(visitor); }) rules.Attrs(visitor);
  return rules;
}

// OpDef::resolve, for an op whose fields start as `defaults`.
template <typename Rules>
auto ResolverOf(Rules defaults) {
  return [defaults = std::move(defaults)](const Attrs& given) {
    Attrs resolved;
    AttrVisitor parser(given, &resolved);
    Visited(defaults, parser);
    return resolved;
  };
}

// An error about one attribute, whose name starts the message.
template <typename... Args>
absl::Status BadAttribute(std::string_view name, fmt::format_string<Args...> format,
                          Args&&... args) {
  const std::string problem = fmt::format(format, std::forward<Args>(args)...);
  return WithDetail(Error(Reason::kInvalidAttribute, "{} {}", name, problem), "attribute", name);
}

}  // namespace opserve
