#include "kernels/plugin/declaration.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

namespace opserve::plugin {
namespace {

using Json = nlohmann::json;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidFile, format, std::forward<Args>(args)...);
}

std::string_view TextOf(const char* text) { return text != nullptr ? text : ""; }

std::vector<std::string_view> ListOf(const char* text) {
  std::vector<std::string_view> items = absl::StrSplit(TextOf(text), ',', absl::SkipWhitespace());
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

std::optional<Attr> FromJson(const Json& json) {
  if (json.is_boolean()) return Attr{json.get<bool>()};
  if (json.is_number()) return Attr{json.get<double>()};
  if (json.is_string()) return Attr{json.get<std::string>()};
  if (!json.is_array() || !std::ranges::all_of(json, &Json::is_number)) return std::nullopt;
  return ToAttr(json.get<std::vector<double>>());
}

std::optional<Attr> DefaultOf(const OpserveAttrDef& attr) {
  return FromJson(Json::parse(TextOf(attr.default_json), nullptr, /*allow_exceptions=*/false));
}

template <typename Use>
auto WithRule(const OpserveAttrDef& attr, Use use) {
  switch (attr.kind) {
    case OPSERVE_BOOLEAN: return use(Boolean());
    case OPSERVE_INTEGER: return use(Integer());
    case OPSERVE_NUMBER: return use(Real());
    case OPSERVE_INTEGERS: return use(Integers());
    case OPSERVE_NUMBERS: return use(Reals());
    case OPSERVE_WORD: break;
  }
  return use(OneOf{ListOf(attr.words)});
}

// Clients would refuse the whole list of ops for one string that is not UTF-8.
absl::Status CheckUtf8(std::string_view field, const char* text) {
  try {
    std::ignore = Json(TextOf(text)).dump();
    return absl::OkStatus();
  } catch (const Json::type_error&) {
    return Invalid("{} must be UTF-8, got {:?}", field, TextOf(text));
  }
}

absl::Status CheckAttr(const OpserveAttrDef& attr) {
  if (static_cast<unsigned>(attr.kind) > OPSERVE_WORD) return Invalid("its kind is unknown");
  if (attr.kind == OPSERVE_WORD && ListOf(attr.words).empty()) return Invalid("it lists no words");
  RETURN_IF_ERROR(CheckUtf8("doc", attr.doc));
  RETURN_IF_ERROR(CheckUtf8("words", attr.words));
  if (attr.default_json == nullptr) return absl::OkStatus();
  const std::optional<Attr> value = DefaultOf(attr);
  return WithRule(attr, [&](const auto& rule) {
    if (value && rule.Parse(*value)) return absl::OkStatus();
    return Invalid("default_json must be {}, as JSON, got {:?}", rule.Type(),
                   TextOf(attr.default_json));
  });
}

absl::Status CheckInputs(const char* inputs) {
  const std::string one = R"(\w+(: (index|bool|float|number|any))?)";
  const std::regex form(fmt::format(R"(({0},)*(\w+\.\.\.|{0}(,\[{0}\])*))", one));
  if (std::regex_match(fmt::to_string(fmt::join(ListOf(inputs), ",")), form)) {
    return absl::OkStatus();
  }
  return Invalid(R"(inputs must be a list such as "x, i: index, [bias]" or "x...", got {:?})",
                 TextOf(inputs));
}

absl::Status CheckOutputs(const char* outputs) {
  const std::regex form(R"(\w+(,\w+)*)");
  if (outputs == nullptr ||
      std::regex_match(fmt::to_string(fmt::join(ListOf(outputs), ",")), form)) {
    return absl::OkStatus();
  }
  return Invalid(R"(outputs must be a list such as "values, indices", or NULL, got {:?})", outputs);
}

// For an entry that CheckInputs accepts.
InputSchema InputOf(std::string_view text) {
  Arity arity = absl::ConsumeSuffix(&text, "...") ? Arity::kOneOrMore : Arity::kOne;
  if (absl::ConsumePrefix(&text, "[") && absl::ConsumeSuffix(&text, "]")) arity = Arity::kOptional;
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(text, ": ");
  const auto& [name, kind] = parts;
  const bool is_exact = kind == "index" || kind == "bool";
  InputSchema input(name,
                    kind.empty() ? Role::kData
                    : is_exact   ? Role::kExact
                                 : Role::kMixed,
                    DTypesCalled(kind));
  input.arity = arity;
  return input;
}

absl::Status CheckDTypes(const char* dtypes) {
  const std::vector<std::string_view> names = ListOf(dtypes);
  const auto is_known = [](std::string_view name) { return DTypeNamed(name).has_value(); };
  if (!names.empty() && std::ranges::all_of(names, is_known)) return absl::OkStatus();
  return Invalid("dtypes must list some of {}, got {:?}", fmt::join(kRealDTypes, ", "),
                 TextOf(dtypes));
}

}  // namespace

absl::Status CheckName(std::string_view what, const char* name) {
  const std::string_view text = TextOf(name);
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return absl::OkStatus();
  return Invalid("the name of {} must be letters, digits, '_', '.' and '-', got {:?}", what, text);
}

absl::Status CheckDeclaration(const OpserveOp& op) {
  RETURN_IF_ERROR(CheckUtf8("doc", op.doc));
  RETURN_IF_ERROR(CheckInputs(op.inputs));
  RETURN_IF_ERROR(CheckOutputs(op.outputs));
  RETURN_IF_ERROR(CheckDTypes(op.dtypes));
  ASSIGN_OR_RETURN(const auto attrs, ItemsOf("attributes", op.attrs, op.attr_count));
  std::set<std::string_view> names;
  for (const OpserveAttrDef& attr : attrs) {
    RETURN_IF_ERROR(CheckName("an attribute", attr.name));
    if (!names.insert(attr.name).second) return Invalid("it has two attributes {}", attr.name);
    if (const absl::Status status = CheckAttr(attr); !status.ok()) {
      return WithContext(status, fmt::format("attribute {}", attr.name));
    }
  }
  return absl::OkStatus();
}

OpSchema SchemaOf(const OpserveOp& op) {
  OpSchema schema{op.name, {}, {}, TextOf(op.doc)};
  schema.fails_on_data = true;  // Its kernel may refuse anything.
  for (const std::string_view text : ListOf(op.inputs)) schema.inputs.push_back(InputOf(text));
  for (const std::string_view name : ListOf(op.outputs)) schema.outputs.push_back({name});
  for (const std::string_view name : ListOf(op.dtypes)) {
    schema.dtypes.push_back(*DTypeNamed(name));
  }
  return schema;
}

DeclaredAttrs::DeclaredAttrs(const OpserveOp& op) : attrs_(op.attrs, op.attr_count) {
  for (const OpserveAttrDef& attr : attrs_) defaults_.push_back(DefaultOf(attr));
}

void DeclaredAttrs::Attrs(AttrVisitor& visitor) const {
  for (size_t i = 0; i < attrs_.size(); ++i) {
    const OpserveAttrDef& attr = attrs_[i];
    WithRule(attr, [&](const auto& rule) {
      typename decltype(rule.Parse({}))::value_type field{};
      if (!defaults_[i]) return visitor.Required(attr.name, field, rule, TextOf(attr.doc));
      field = *rule.Parse(*defaults_[i]);
      visitor.Optional(attr.name, field, rule, TextOf(attr.doc));
    });
  }
}

}  // namespace opserve::plugin
