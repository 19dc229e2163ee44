#include "kernels/ops/attributes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>

#include "kernels/core/suggest.h"

namespace opserve {
namespace {

std::string RangeOf(const Integer& rule) {
  if (rule.min == -kMaxAttribute) return "";
  return rule.max == kMaxAttribute ? fmt::format(" from {} to 2^31 - 1", rule.min)
                                   : fmt::format(" from {} to {}", rule.min, rule.max);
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

std::string Boolean::Describe() const { return "true or false"; }

std::optional<bool> Boolean::Parse(const Attr& attr) const {
  const bool* value = std::get_if<bool>(&attr.value);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::string Flag::Describe() const { return "0 or 1"; }

std::optional<bool> Flag::Parse(const Attr& attr) const {
  const std::optional<int64_t> number = Integer{0, 1}.Parse(attr);
  return number ? std::optional(*number == 1) : Boolean().Parse(attr);
}

std::string Integer::Describe() const { return "an integer" + RangeOf(*this); }

std::optional<int64_t> Integer::Parse(const Attr& attr) const {
  const double* value = std::get_if<double>(&attr.value);
  if (value == nullptr || *value != std::trunc(*value) || *value < min || *value > max) return {};
  return static_cast<int64_t>(*value);
}

std::string Real::Describe() const { return "a number"; }

std::optional<double> Real::Parse(const Attr& attr) const {
  const double* value = std::get_if<double>(&attr.value);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::string Reals::Describe() const { return "a list of numbers"; }

std::optional<std::vector<double>> Reals::Parse(const Attr& attr) const {
  return ParseEach<std::vector<double>>(attr, Real());
}

std::string Fraction::Describe() const { return "a number in (0, 1]"; }

std::optional<double> Fraction::Parse(const Attr& attr) const {
  const double* value = std::get_if<double>(&attr.value);
  return value != nullptr && *value > 0 && *value <= 1 ? std::optional(*value) : std::nullopt;
}

std::string Integers::Describe() const {
  return fmt::format("{}a list of {}integers{}", or_one ? "an integer or " : "",
                     count > 0 ? fmt::format("{} ", count) : "", RangeOf(each));
}

std::optional<Dims> Integers::Parse(const Attr& attr) const {
  if (const std::optional<int64_t> one = each.Parse(attr); one && or_one) {
    return Dims(std::max(count, 1), *one);
  }
  std::optional<Dims> items = ParseEach<Dims>(attr, each);
  if (items && count > 0 && std::ssize(*items) != count) return std::nullopt;
  return items;
}

std::string IntegerPairs::Describe() const { return "a list of pairs of integers" + RangeOf(each); }

std::optional<std::vector<Dims>> IntegerPairs::Parse(const Attr& attr) const {
  return ParseEach<std::vector<Dims>>(attr, Integers{each, 2});
}

std::string OneOf::Describe() const {
  return fmt::format("{}{}", choices.size() > 1 ? "one of " : "", fmt::join(choices, ", "));
}

std::optional<std::string> OneOf::Parse(const Attr& attr) const {
  const auto* text = std::get_if<std::string>(&attr.value);
  if (text == nullptr) return std::nullopt;
  if (std::ranges::count(choices, *text) > 0) return *text;  // A plugin's may differ only in case.
  for (const std::string_view choice : choices) {
    if (absl::EqualsIgnoreCase(*text, choice)) return std::string(choice);
  }
  return std::nullopt;
}

std::string AnyDType::Describe() const {
  return fmt::format("one of {}", fmt::join(kAllDTypes, ", "));
}

std::optional<DType> AnyDType::Parse(const Attr& attr) const {
  const auto* text = std::get_if<std::string>(&attr.value);
  return text != nullptr ? DTypeNamed(absl::AsciiStrToLower(*text)) : std::nullopt;
}

const Attr* AttrVisitor::Find(const AttrInfo& info) {
  if (given_ == nullptr) return nullptr;
  if (const auto found = given_->find(info.name); found != given_->end()) return &found->second;
  if (info.default_value.empty()) {
    status_.Update(BadAttribute(info.name, "is required: {}", info.accepts));
  }
  return nullptr;
}

void AttrVisitor::Reject(const AttrInfo& info, const Attr& attr) {
  status_.Update(BadAttribute(info.name, "must be {}, got {}", info.accepts, format_as(attr)));
}

absl::Status AttrVisitor::Finish() const {
  std::vector<std::string_view> known;
  known.reserve(infos_.size());
  for (const AttrInfo& info : infos_) known.push_back(info.name);
  for (const auto& [name, attr] : *given_) {
    if (std::ranges::count(known, name) > 0) continue;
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
