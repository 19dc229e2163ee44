#include "server/import/onnx/node.h"

#include <absl/strings/ascii.h>

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;
using Proto = onnx::AttributeProto;
using Parameters = std::vector<onnx::OpSchema::FormalParameter>;

std::string TypeName(Proto::AttributeType type) {
  return absl::AsciiStrToLower(Proto::AttributeType_Name(type));
}

template <typename Numbers>
Attr ListOf(const Numbers& numbers) {
  Attr::List list;
  list.reserve(numbers.size());
  for (const auto number : numbers) list.push_back({static_cast<double>(number)});
  return {std::move(list)};
}

Attr TextsOf(const Proto& attribute) {
  Attr::List list;
  list.reserve(attribute.strings_size());
  for (const std::string& text : attribute.strings()) list.push_back({text});
  return {std::move(list)};
}

bool CheckOperands(const OnnxNode& node, std::string_view role,
                   const std::vector<std::string>& names, const Parameters& parameters, int most,
                   Refusals& refusals) {
  if (std::ssize(names) > most) {
    refusals.Add(Kind::kOperand, node.op,
                 fmt::format("it has at most {} {}s, got {}", most, role, names.size()));
    return false;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_missing = i >= names.size() || (role == "input" && names[i].empty());
    const bool is_required =
        parameters[i].GetOption() != onnx::OpSchema::Optional && parameters[i].GetMinArity() > 0;
    if (is_missing && is_required) {
      refusals.Add(Kind::kOperand, node.op,
                   fmt::format("its {} {} is missing", role, parameters[i].GetName()));
      return false;
    }
  }
  return true;
}

}  // namespace

const Proto* OnnxNode::Take(std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : attributes.extract(found).mapped();
}

bool CheckAgainst(const onnx::OpSchema& schema, OnnxNode& node, Refusals& refusals) {
  const auto refuse = [&](std::string_view name, std::string_view note) {
    refusals.Add(Kind::kAttribute, fmt::format("{}.{}", node.op, Printable(name)), note);
  };
  std::erase_if(node.attributes, [&](const auto& entry) {
    const auto& [name, given] = entry;
    const auto defined = schema.attributes().find(name);
    if (defined == schema.attributes().end()) {
      refuse(name, fmt::format("not in version {} of the op", schema.since_version()));
      return true;
    }
    if (given->type() == defined->second.type) return false;
    refuse(name, fmt::format("must be {}, got {}", TypeName(defined->second.type),
                             TypeName(given->type())));
    return true;
  });
  bool is_whole = true;
  for (const auto& [name, defined] : schema.attributes()) {
    if (!defined.required || node.attributes.contains(name)) continue;
    refuse(name, "it is missing");
    is_whole = false;
  }
  return CheckOperands(node, "input", node.inputs, schema.inputs(), schema.max_input(), refusals) &&
         CheckOperands(node, "output", node.outputs, schema.outputs(), schema.max_output(),
                       refusals) &&
         is_whole;
}

Attrs ToAttrs(const OnnxNode& node, Refusals& refusals) {
  Attrs attrs;
  for (const auto& [name, given] : node.attributes) {
    switch (given->type()) {
      case Proto::INT: attrs[name] = {static_cast<double>(given->i())}; break;
      case Proto::FLOAT: attrs[name] = {double{given->f()}}; break;
      case Proto::STRING: attrs[name] = {given->s()}; break;
      case Proto::INTS: attrs[name] = ListOf(given->ints()); break;
      case Proto::FLOATS: attrs[name] = ListOf(given->floats()); break;
      case Proto::STRINGS: attrs[name] = TextsOf(*given); break;
      default:
        refusals.Add(Kind::kAttribute, fmt::format("{}.{}", node.op, Printable(name)),
                     fmt::format("of type {}", TypeName(given->type())));
    }
  }
  return attrs;
}

}  // namespace opserve::onnx_import
