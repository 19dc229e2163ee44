// `ops` and `info`, which describe the server.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/lib/bridge.h"
#include "kernels/core/suggest.h"

namespace opserve::client::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string FirstSentence(const std::string& text) {
  const size_t end = text.find(". ");
  return end == std::string::npos ? text : text.substr(0, end + 1);
}

// What `ops.max_pool`, `nn.MaxPool`, `com.microsoft.MaxPool` and `onnx.MaxPool` have in common.
std::string Stem(std::string_view name) {
  if (!name.ends_with('.')) name.remove_prefix(name.rfind('.') + 1);
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", ""}}));
}

const OpInfo& FindOp(const std::vector<OpInfo>& ops, const std::string& name) {
  const std::string stem = Stem(name);
  std::vector<std::string_view> names, similar;
  for (const OpInfo& op : ops) {
    if (op.name == name) return op;
    names.push_back(op.name);
    if (absl::StrContains(Stem(op.name), stem)) similar.push_back(op.name);
  }
  constexpr size_t kMaxSuggestions = 5;
  std::ranges::stable_sort(similar, {}, [](std::string_view each) { return Stem(each).size(); });
  similar.resize(std::min(similar.size(), kMaxSuggestions));
  internal::Throw(Reason::kUnknownOp, "the server has no op {:?}; {}", name,
                  similar.empty()
                      ? DidYouMean(name, names).value_or("`opserve ops --search TEXT` finds one")
                      : fmt::format("did you mean {}?", fmt::join(similar, " or ")));
}

// Whether each word is in the op's name, group or description.
bool Matches(const OpInfo& op, std::string_view words) {
  const std::vector<std::string_view> all = absl::StrSplit(words, ' ', absl::SkipEmpty());
  return std::ranges::all_of(all, [&](std::string_view word) {
    return absl::StrContainsIgnoreCase(op.name, word) ||
           (!word.starts_with("onnx.") && absl::StrContains(Stem(op.name), Stem(word))) ||
           absl::StrContainsIgnoreCase(op.group, word) || absl::StrContainsIgnoreCase(op.doc, word);
  });
}

void PrintGroups(Console& console, const std::vector<OpInfo>& ops) {
  std::map<std::string, Rows> groups;
  for (const OpInfo& op : ops) groups[op.group].push_back({op.name, FirstSentence(op.doc)});
  for (const auto& [group, rows] : groups) {
    if (group != groups.begin()->first) console.Print();
    console.Print(console.Paint(group, Style::kBold));
    console.PrintTable(rows, "  ");
  }
}

Json ToJson(const OpInfo::Attribute& attribute) {
  const Json value = Json::parse(attribute.default_value, nullptr, /*allow_exceptions=*/false);
  return {{"name", attribute.name},
          {"type", attribute.type},
          {"required", attribute.default_value.empty()},
          {"default", value.is_discarded() ? Json() : value},
          {"doc", attribute.doc},
          {"kind", attribute.kind},
          {"min", attribute.min ? Json(*attribute.min) : Json()},
          {"max", attribute.max ? Json(*attribute.max) : Json()},
          {"excludes_min", attribute.excludes_min},
          {"count", attribute.count},
          {"or_one", attribute.or_one},
          {"choices", attribute.choices},
          {"mindspore_name", attribute.mindspore_name}};
}

Json ToJson(const OpInfo::Domain& domain) {
  return {{"low", domain.low}, {"high", domain.high}, {"edges", domain.edges}};
}

Json ToJson(const OpInfo::Operand& operand) {
  return {{"name", operand.name},
          {"is_optional", operand.is_optional},
          {"is_variadic", operand.is_variadic},
          {"role", operand.role},
          {"dtypes", operand.dtypes},
          {"axes", operand.axes ? Json(*operand.axes) : Json()},
          {"indexes", operand.indexes},
          {"domain", operand.domain ? ToJson(*operand.domain) : Json()},
          {"updates", operand.updates},
          {"is_hidden", operand.is_hidden}};
}

Json ToJson(const OpInfo& op) {
  const auto list = [](const auto& items) {
    Json all = Json::array();
    for (const auto& item : items) all.push_back(ToJson(item));
    return all;
  };
  return {{"name", op.name},
          {"doc", op.doc},
          {"group", op.group},
          {"inputs", op.inputs},
          {"dtypes", op.dtypes},
          {"attributes", list(op.attributes)},
          {"typed_inputs", list(op.typed_inputs)},
          {"outputs", list(op.outputs)},
          {"subgraphs", op.subgraphs},
          {"family", op.family},
          {"domain", ToJson(op.domain)},
          {"call", op.call},
          {"constructor", op.constructor},
          {"fails_on_data", op.fails_on_data},
          {"may_read_values", op.may_read_values},
          {"example", op.example}};
}

void PrintOp(Console& console, const OpInfo& op) {
  console.Print(
      console.Paint(fmt::format("{}({})", op.name, fmt::join(op.inputs, ", ")), Style::kBold));
  console.Print("  " + console.Paint(op.doc));
  console.Print("  " + console.Paint(fmt::format("dtypes: {}", fmt::join(op.dtypes, ", "))));
  for (const OpInfo::Operand& output : op.outputs) {
    if (output.updates.empty()) continue;
    console.Print("  " + console.Paint(fmt::format("the output {} is the new value of {}",
                                                   output.name, output.updates)));
  }
  for (const OpInfo::Attribute& attribute : op.attributes) {
    const std::string& default_value = attribute.default_value;
    console.Print();
    console.Print(fmt::format(
        "  {}: {}; {}", console.Paint(attribute.name, Style::kBold), console.Paint(attribute.type),
        console.Paint(default_value.empty() ? "required" : "default " + default_value)));
    console.Print("    " + console.Paint(attribute.doc));
  }
}

Json ToJson(const ServerInfo& info) {
  Json backends = Json::array();
  for (const ServerInfo::Backend& backend : info.backends) {
    backends.push_back({{"name", backend.name},
                        {"available", backend.available},
                        {"description", backend.description},
                        {"memory_used_bytes", backend.memory_used_bytes},
                        {"memory_limit_bytes", backend.memory_limit_bytes},
                        {"disabled_kernels", backend.disabled_kernels}});
  }
  return {{"version", info.version},
          {"default_backend", info.default_backend},
          {"backends", backends},
          {"limits", info.limits},
          {"counters", info.counters}};
}

Rows ToRows(const std::map<std::string, int64_t>& amounts) {
  Rows rows;
  for (const auto& [name, amount] : amounts) {
    rows.push_back(
        {name, absl::StrContains(name, "bytes") ? FormatBytes(amount) : std::to_string(amount)});
  }
  return rows;
}

Rows ToRows(const std::vector<ServerInfo::Backend>& backends) {
  Rows rows;
  for (const ServerInfo::Backend& backend : backends) {
    const std::string memory = fmt::format("{} of {} used", FormatBytes(backend.memory_used_bytes),
                                           FormatBytes(backend.memory_limit_bytes));
    rows.push_back({backend.name, backend.available ? memory : "unavailable", backend.description});
    for (const auto& [family, reason] : backend.disabled_kernels) {
      rows.push_back({backend.name, family + " is off", reason});
    }
  }
  return rows;
}

void PrintInfo(Console& console, const ServerInfo& info) {
  console.Print(console.Paint(
      fmt::format("opserved {}, computing on {} by default", info.version, info.default_backend)));
  const std::pair<std::string_view, Rows> sections[] = {{"Back ends", ToRows(info.backends)},
                                                        {"Limits", ToRows(info.limits)},
                                                        {"Counters", ToRows(info.counters)}};
  for (const auto& [title, rows] : sections) {
    console.Print("\n" + console.Paint(title, Style::kBold));
    console.PrintTable(rows, "  ");
  }
}

}  // namespace

ExitCode OpsCommand::Execute(Context& context) const {
  std::vector<OpInfo> ops = context.Connect().Ops();
  if (!name.empty()) ops = {FindOp(ops, name)};
  std::erase_if(ops, [&](const OpInfo& op) { return !Matches(op, search); });
  if (ops.empty()) internal::Throw(Reason::kUnknownOp, "no op of the server matches {:?}", search);
  if (context.flags().json) {
    Json list = Json::array();
    for (const OpInfo& op : ops) list.push_back(ToJson(op));
    context.Print({{"ops", list}});
  } else if (!name.empty()) {
    PrintOp(context.console(), ops.front());
  } else {
    PrintGroups(context.console(), ops);
  }
  return ExitCode::kOk;
}

ExitCode InfoCommand::Execute(Context& context) const {
  const ServerInfo info = context.Connect().Info();
  if (context.flags().json) {
    context.Print(ToJson(info));
  } else {
    PrintInfo(context.console(), info);
  }
  return ExitCode::kOk;
}

}  // namespace opserve::client::cli
