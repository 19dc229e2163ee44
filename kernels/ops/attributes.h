// An op lists its attributes once, and that list drives both parsing and its schema.
#pragma once

#include <absl/container/inlined_vector.h>

#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/network_spec.h"

namespace opserve {

// Keeps the sums and products of attributes far from overflow.
inline constexpr int64_t kMaxAttribute = INT32_MAX;
inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// What an attribute accepts.
struct AttrType {
  enum class Kind {
    kBoolean,
    kFlag,  // A boolean, or 0 or 1.
    kInteger,
    kReal,
    kIntegers,
    kReals,
    kIntegerPairs,
    kChoice,
    kDType,
    kOp,  // The name of an op, whose own attributes go by their names after "op.".
  };

  Kind kind;
  double min = -kUnbounded, max = kUnbounded;  // Of each number.
  bool excludes_min = false;
  int count = 0;  // Of a list. 0 is any number.
  // Whether one bare integer may stand for all `count` of them, or for a list of one.
  bool or_one = false;
  std::vector<std::string_view> choices;
  std::string_view also;  // In words, another form that one op accepts.
};

// In words: "an integer from 1 to 8".
std::string format_as(const AttrType& type);

// As ListOps spells it.
std::string_view NameOf(AttrType::Kind kind);

struct AttrSchema {
  std::string name;
  AttrType type;
  std::string doc;
  bool is_required = false;
  std::optional<Attr> default_value;  // None if it is required, or its absence has a meaning.
  std::string_view mindspore_name;    // Where that is another.

  // "null" if there is none, and empty if the attribute is required.
  std::string DefaultAsJson() const;
};

// Rules. Each gives the type of what it accepts, and parses exactly that.

struct Boolean {
  AttrType Type() const;
  std::optional<bool> Parse(const Attr& attr) const;
};

// ONNX's flags, which are integers.
struct Flag {
  AttrType Type() const;
  std::optional<bool> Parse(const Attr& attr) const;
};

struct Integer {
  int64_t min = -kMaxAttribute, max = kMaxAttribute;

  AttrType Type() const;
  std::optional<int64_t> Parse(const Attr& attr) const;
};

// It takes NaN only if it has no bound.
struct Real {
  double min = -kUnbounded, max = kUnbounded;
  bool excludes_min = false;

  AttrType Type() const;
  std::optional<double> Parse(const Attr& attr) const;
};

struct Reals {
  AttrType Type() const;
  std::optional<std::vector<double>> Parse(const Attr& attr) const;
};

struct Integers {
  Integer each;
  int count = 0;
  bool or_one = false;

  AttrType Type() const;
  std::optional<Dims> Parse(const Attr& attr) const;
};

struct IntegerPairs {
  Integer each;

  AttrType Type() const;
  std::optional<std::vector<Dims>> Parse(const Attr& attr) const;
};

// These two take any letter case.
struct OneOf {
  std::vector<std::string_view> choices;

  AttrType Type() const;
  std::optional<std::string> Parse(const Attr& attr) const;
};

struct AnyDType {
  bool takes_complex = false;

  AttrType Type() const;
  std::optional<DType> Parse(const Attr& attr) const;
};

// For a rule that accepts one more form than `type`.
AttrType OrAlso(AttrType type, std::string_view form);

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
    items.reserve(field.size());
    for (const auto& item : field) items.push_back(ToAttr(item));
    return {std::move(items)};
  }
}

// Fills an op's fields from a node's attributes, or else describes them. Names must outlive it.
class AttrVisitor {
 public:
  explicit AttrVisitor(std::vector<AttrSchema>& described) : described_(&described) {}
  // With `resolved`, it also writes there the value that each field ends up with.
  explicit AttrVisitor(const Attrs& given, Attrs* resolved = nullptr)
      : given_(&given), resolved_(resolved) {}

  // The field's present value is the default. A std::optional field is for an attribute whose
  // absence means something of its own.
  template <typename T, typename Rule>
  void Optional(std::string_view name, T& field, const Rule& rule, std::string_view doc) {
    Visit(name, field, rule, doc, /*is_required=*/false);
  }

  template <typename T, typename Rule>
  void Required(std::string_view name, T& field, const Rule& rule, std::string_view doc) {
    Visit(name, field, rule, doc, /*is_required=*/true);
  }

  // Records that MindSpore has another name for an attribute that has been visited.
  void MindSporeName(std::string_view ours, std::string_view theirs);

  // The first fault. An unknown attribute comes before all others, since it may be a misspelling.
  absl::Status Finish() const;

 private:
  template <typename T>
  static std::optional<Attr> ValueOf(const T& field) {
    if constexpr (requires { field.has_value(); }) {
      return field.has_value() ? std::optional(ToAttr(*field)) : std::nullopt;
    } else {
      return ToAttr(field);
    }
  }

  template <typename T, typename Rule>
  void Visit(std::string_view name, T& field, const Rule& rule, std::string_view doc,
             bool is_required) {
    if (described_ != nullptr) {
      return Describe(name, rule.Type(), doc, is_required, ValueOf(field));
    }
    if (const Attr* attr = Find(name)) {
      auto parsed = rule.Parse(*attr);
      if (!parsed) return Reject(name, rule.Type(), attr);
      field = *std::move(parsed);  // NOLINT(bugprone-optional-value-conversion): T may be one.
    } else if (is_required) {
      return Reject(name, rule.Type(), nullptr);
    }
    if (resolved_ != nullptr) Resolve(name, ValueOf(field));
  }

  void Describe(std::string_view name, AttrType type, std::string_view doc, bool is_required,
                std::optional<Attr> value);
  const Attr* Find(std::string_view name);
  // `attr` is null if it is missing.
  void Reject(std::string_view name, const AttrType& type, const Attr* attr);
  void Resolve(std::string_view name, std::optional<Attr> value);

  std::vector<AttrSchema>* described_ = nullptr;
  const Attrs* given_ = nullptr;
  Attrs* resolved_ = nullptr;
  absl::InlinedVector<std::string_view, 12> known_;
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
