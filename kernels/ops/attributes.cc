#include "kernels/ops/attributes.h"

#include <absl/log/check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>

#include "kernels/core/suggest.h"

namespace opserve {
namespace {

using Kind = AttrType::Kind;

AttrType OfIntegers(Kind kind, const Integer& each) {
  return {kind, static_cast<double>(each.min), static_cast<double>(each.max)};
}

std::string IntegerRange(const AttrType& type) {
  if (type.min == -kMaxAttribute) return "";
  return type.max == kMaxAttribute ? fmt::format(" from {} to 2^31 - 1", type.min)
                                   : fmt::format(" from {} to {}", type.min, type.max);
}

std::string RealRange(const AttrType& type) {
  if (type.max < kUnbounded) {
    if (type.min == -kUnbounded) return fmt::format(", {} or less", type.max);
    return fmt::format(" in {}{}, {}]", type.excludes_min ? '(' : '[', type.min, type.max);
  }
  if (type.min == -kUnbounded) return "";
  return type.excludes_min ? fmt::format(" above {}", type.min)
                           : fmt::format(", {} or more", type.min);
}

std::string UsualForm(const AttrType& type) {
  switch (type.kind) {
    case Kind::kBoolean: return "true or false";
    case Kind::kFlag: return "0 or 1";
    case Kind::kInteger: return "an integer" + IntegerRange(type);
    case Kind::kReal: return "a number" + RealRange(type);
    case Kind::kIntegers:
      return fmt::format("{}a list of {}integers{}", type.or_one ? "an integer or " : "",
                         type.count > 0 ? fmt::format("{} ", type.count) : "", IntegerRange(type));
    case Kind::kReals: return "a list of numbers";
    case Kind::kIntegerPairs: return "a list of pairs of integers" + IntegerRange(type);
    case Kind::kOp: return "the name of an op";
    case Kind::kChoice:
    case Kind::kDType: break;
  }
  return fmt::format("{}{}", type.choices.size() > 1 ? "one of " : "",
                     fmt::join(type.choices, ", "));
}

// The items of a list, if `rule` accepts them all.
template <typename Items, typename Rule>
std::optional<Items> ParseEach(const Attr& attr, const Rule& rule) {
  const auto* list = std::get_if<Attr::List>(&attr.value);
  if (list == nullptr) return std::nullopt;
  Items items;
  for (const Attr& item : *list) {
    auto parsed = rule.Parse(item);
    if (!parsed) return std::nullopt;
    items.push_back(*std::move(parsed));
  }
  return items;
}

}  // namespace

std::string format_as(const AttrType& type) {
  return type.also.empty() ? UsualForm(type) : fmt::format("{}, or {}", UsualForm(type), type.also);
}

std::string_view NameOf(Kind kind) {
  switch (kind) {
    case Kind::kBoolean: return "boolean";
    case Kind::kFlag: return "flag";
    case Kind::kInteger: return "integer";
    case Kind::kReal: return "real";
    case Kind::kIntegers: return "integers";
    case Kind::kReals: return "reals";
    case Kind::kIntegerPairs: return "integer_pairs";
    case Kind::kChoice: return "choice";
    case Kind::kOp: return "op";
    case Kind::kDType: break;
  }
  return "dtype";
}

std::string AttrSchema::DefaultAsJson() const {
  if (default_value) return format_as(*default_value);
  return is_required ? "" : "null";
}

AttrType OrAlso(AttrType type, std::string_view form) {
  type.also = form;
  return type;
}

AttrType Boolean::Type() const { return {Kind::kBoolean}; }

std::optional<bool> Boolean::Parse(const Attr& attr) const {
  const bool* value = std::get_if<bool>(&attr.value);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

AttrType Flag::Type() const { return {Kind::kFlag}; }

std::optional<bool> Flag::Parse(const Attr& attr) const {
  const std::optional<int64_t> number = Integer{0, 1}.Parse(attr);
  return number ? std::optional(*number == 1) : Boolean().Parse(attr);
}

AttrType Integer::Type() const { return OfIntegers(Kind::kInteger, *this); }

std::optional<int64_t> Integer::Parse(const Attr& attr) const {
  const double* value = std::get_if<double>(&attr.value);
  if (value == nullptr || *value != std::trunc(*value) || *value < min || *value > max) return {};
  return static_cast<int64_t>(*value);
}

AttrType Real::Type() const { return {Kind::kReal, min, max, excludes_min}; }

std::optional<double> Real::Parse(const Attr& attr) const {
  const double* value = std::get_if<double>(&attr.value);
  if (value == nullptr) return std::nullopt;
  if (min == -kUnbounded && max == kUnbounded) return *value;
  const bool is_inside = (excludes_min ? *value > min : *value >= min) && *value <= max;
  return is_inside ? std::optional(*value) : std::nullopt;
}

AttrType Reals::Type() const { return {Kind::kReals}; }

std::optional<std::vector<double>> Reals::Parse(const Attr& attr) const {
  return ParseEach<std::vector<double>>(attr, Real());
}

AttrType Integers::Type() const {
  AttrType type = OfIntegers(Kind::kIntegers, each);
  type.count = count;
  type.or_one = or_one;
  return type;
}

std::optional<Dims> Integers::Parse(const Attr& attr) const {
  if (const std::optional<int64_t> one = each.Parse(attr); one && or_one) {
    return Dims(std::max(count, 1), *one);
  }
  std::optional<Dims> items = ParseEach<Dims>(attr, each);
  if (items && count > 0 && std::ssize(*items) != count) return std::nullopt;
  return items;
}

AttrType IntegerPairs::Type() const { return OfIntegers(Kind::kIntegerPairs, each); }

std::optional<std::vector<Dims>> IntegerPairs::Parse(const Attr& attr) const {
  return ParseEach<std::vector<Dims>>(attr, Integers{each, 2});
}

AttrType OneOf::Type() const { return {.kind = Kind::kChoice, .choices = choices}; }

std::optional<std::string> OneOf::Parse(const Attr& attr) const {
  const auto* text = std::get_if<std::string>(&attr.value);
  if (text == nullptr) return std::nullopt;
  if (std::ranges::count(choices, *text) > 0) return *text;  // A plugin's may differ only in case.
  for (const std::string_view choice : choices) {
    if (absl::EqualsIgnoreCase(*text, choice)) return std::string(choice);
  }
  return std::nullopt;
}

AttrType AnyDType::Type() const {
  AttrType type{Kind::kDType};
  for (const DType dtype : kAllDTypes) {
    if (takes_complex || !IsComplex(dtype)) type.choices.push_back(NameOf(dtype));
  }
  return type;
}

std::optional<DType> AnyDType::Parse(const Attr& attr) const {
  const auto* text = std::get_if<std::string>(&attr.value);
  if (text == nullptr) return std::nullopt;
  const std::optional<DType> dtype = DTypeNamed(absl::AsciiStrToLower(*text));
  return dtype && (takes_complex || !IsComplex(*dtype)) ? dtype : std::nullopt;
}

void AttrVisitor::MindSporeName(std::string_view ours, std::string_view theirs) {
  if (described_ == nullptr) return;
  const auto found = std::ranges::find(*described_, ours, &AttrSchema::name);
  CHECK(found != described_->end()) << ours;
  found->mindspore_name = theirs;
}

void AttrVisitor::Describe(std::string_view name, AttrType type, std::string_view doc,
                           bool is_required, std::optional<Attr> value) {
  if (is_required) value.reset();
  described_->push_back(
      {std::string(name), std::move(type), std::string(doc), is_required, std::move(value)});
}

const Attr* AttrVisitor::Find(std::string_view name) {
  known_.push_back(name);
  const auto found = given_->find(name);
  return found != given_->end() ? &found->second : nullptr;
}

void AttrVisitor::Reject(std::string_view name, const AttrType& type, const Attr* attr) {
  status_.Update(attr == nullptr
                     ? BadAttribute(name, "is required: {}", type)
                     : BadAttribute(name, "must be {}, got {}", type, format_as(*attr)));
}

void AttrVisitor::Resolve(std::string_view name, std::optional<Attr> value) {
  if (value) resolved_->emplace(name, *std::move(value));
}

absl::Status AttrVisitor::Finish() const {
  for (const auto& [name, attr] : *given_) {
    if (std::ranges::count(known_, name) > 0) continue;
    const std::vector<std::string_view> known(known_.begin(), known_.end());
    const std::string hint =
        DidYouMean(name, known)
            .value_or(known.empty() ? "the op has none"
                                    : fmt::format("the op has {}", fmt::join(known, ", ")));
    return WithDetail(Error(Reason::kInvalidAttribute, "unknown attribute {:?}; {}", name, hint),
                      "attribute", name);
  }
  return status_;
}

}  // namespace opserve
