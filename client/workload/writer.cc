#include "client/workload/writer.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "client/lib/bridge.h"
#include "client/lib/staged_files.h"
#include "client/workload/files.h"

namespace opserve::client::workload {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMaxInlineValues = 64;

Json ToJson(const Attr& attr) {
  return std::visit(
      []<typename T>(const T& value) -> Json {
        if constexpr (std::is_same_v<T, Attr::List>) {
          Json items = Json::array();
          for (const Attr& item : value) items.push_back(ToJson(item));
          return items;
        } else if constexpr (std::is_same_v<T, double>) {
          if (value == std::trunc(value) && std::abs(value) < 0x1p53)
            return static_cast<int64_t>(value);
          return std::clamp(value, -DBL_MAX, DBL_MAX);  // JSON has no infinity.
        } else {
          return value;
        }
      },
      attr.value());
}

Json ToJson(const Node& node) {
  Json json = {{"op", node.op}, {"inputs", node.inputs}, {"outputs", node.outputs}};
  for (const auto& [name, attr] : node.attrs) json["attrs"][name] = ToJson(attr);
  for (const Subgraph& subgraph : node.subgraphs) {
    Json nodes = Json::array();
    for (const Node& inner : subgraph.nodes) nodes.push_back(ToJson(inner));
    json["subgraphs"].push_back({{"name", subgraph.name},
                                 {"inputs", subgraph.inputs},
                                 {"nodes", nodes},
                                 {"outputs", subgraph.outputs}});
  }
  return json;
}

Json ToJson(const TensorType& type) {
  return {{"dtype", NameOf(internal::ToCore(type).dtype)}, {"shape", type.shape}};
}

Json ToJson(const Vmap& vmap) {
  Json json = {{"in_axes", Json::array()}, {"out_axes", vmap.out_axes}};
  for (const std::optional<int64_t>& axis : vmap.in_axes)
    json["in_axes"].push_back(axis ? Json(*axis) : Json());
  if (vmap.axis_size) json["axis_size"] = *vmap.axis_size;
  return json;
}

Json Named(const std::string& name, const Json& tensor) {
  Json json = {{"name", name}};
  json.update(tensor);
  return json;
}

// Empty if the values are too many, or if JSON would change one.
std::optional<Json> InlineValues(const Array& array) {
  const opserve::TensorType type = internal::ToCore(array.type());
  if (type.element_count() > kMaxInlineValues) return std::nullopt;
  Json values = Json::array();
  for (const double value : array.ToDoubles()) {
    if (std::isnan(value)) {
      values.push_back("NaN");
    } else if (std::isinf(value)) {
      values.push_back(value > 0 ? "Infinity" : "-Infinity");
    } else if (IsInexact(type.dtype)) {
      values.push_back(value);
    } else if (std::abs(value) < 0x1p53) {
      values.push_back(static_cast<int64_t>(value));
    } else {
      return std::nullopt;
    }
  }
  return values;
}

std::string OnOneLine(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

// A line for each field, where the library would give one to each number of a list.
std::string Format(const Json& json, const std::string& indent = "") {
  if (!json.is_structured() || std::ranges::none_of(json, &Json::is_structured)) {
    return OnOneLine(json);
  }
  const std::string inner = indent + "  ";
  std::vector<std::string> lines;
  for (const auto& [key, value] : json.items()) {
    lines.push_back(inner + (json.is_object() ? OnOneLine(key) + ": " : "") + Format(value, inner));
  }
  const std::string_view brackets = json.is_object() ? "{}" : "[]";
  return fmt::format("{}\n{}\n{}{}", brackets[0], fmt::join(lines, ",\n"), indent, brackets[1]);
}

// While it is there, the name is taken.
std::filesystem::path ClaimOf(const std::filesystem::path& folder, const std::string& name) {
  return folder / fmt::format(".{}.writing", name);
}

// One that no workload has, and that no other program is writing.
std::string ClaimName(const std::filesystem::path& folder, const std::string& stem) {
  for (int number = 1;; ++number) {
    std::string name = number == 1 ? stem : fmt::format("{}_{}", stem, number);
    std::error_code error;
    if (std::filesystem::create_directory(ClaimOf(folder, name), error)) {
      if (!std::filesystem::exists(folder / (name + ".json"), error)) return name;
      std::filesystem::remove(ClaimOf(folder, name), error);
    } else if (error && error != std::errc::file_exists) {
      internal::Throw(Reason::kInvalidFile, "{}: cannot write to it: {}", folder.string(),
                      error.message());
    }
  }
}

}  // namespace

std::string AsJson(const Attr& attr) { return OnOneLine(ToJson(attr)); }

std::filesystem::path WriteWorkload(const std::filesystem::path& folder, const std::string& stem,
                                    const Reproducer& reproducer, std::string_view source) {
  MakeFolder(folder);
  const std::string name = ClaimName(folder, stem);
  const absl::Cleanup release = [&] {
    std::error_code ignored;
    std::filesystem::remove(ClaimOf(folder, name), ignored);
  };
  internal::StagedFiles files;
  // Files are numbered, since a model's names may hold anything.
  const auto save = [&](const Array& array, std::string_view role, size_t index) {
    Json json = ToJson(array.type());
    if (std::optional<Json> values = InlineValues(array)) {
      json["values"] = *std::move(values);
      return json;
    }
    const std::string file = fmt::format("{}.{}{}.npy", name, role, index);
    files.Add(folder / file, array);
    json["file"] = file;
    return json;
  };
  const auto save_all = [&](const std::map<std::string, Array>& arrays, std::string_view role) {
    Json tensors = Json::object();
    for (const auto& [key, array] : arrays) tensors.emplace(key, save(array, role, tensors.size()));
    return tensors;
  };

  Json inputs = Json::array(), parameters = Json::array(), nodes = Json::array();
  for (const auto& [key, type] : reproducer.network.inputs())
    inputs.push_back(Named(key, ToJson(type)));
  for (const auto& [key, value] : reproducer.network.parameters()) {
    parameters.push_back(Named(key, save(std::get<Array>(value), "parameter", parameters.size())));
  }
  for (const Node& node : reproducer.network.nodes()) nodes.push_back(ToJson(node));

  Json json = {{"name", name}, {"source", source}, {"modes", Json::array({"graph"})}};
  json["network"] = {{"inputs", inputs},
                     {"parameters", parameters},
                     {"nodes", nodes},
                     {"outputs", reproducer.network.outputs()}};
  json["cases"][0] = {{"inputs", save_all(reproducer.inputs, "input")},
                      {"expect", save_all(reproducer.expected, "expected")}};
  json["rtol"] = reproducer.rtol;
  json["atol"] = reproducer.atol;
  const CallOptions& options = reproducer.options;
  if (!options.precision.empty() && options.precision != "strict")
    json["precision"] = options.precision;
  if (const std::optional<uint64_t> seed = options.seed) {
    // Many readers of JSON would round a larger number.
    json["seed"] = *seed >> 53 == 0 ? Json(*seed) : Json(std::to_string(*seed));
  }
  if (options.vmap) json["vmap"] = ToJson(*options.vmap);

  std::filesystem::path path = folder / (name + ".json");
  files.Add(path, Format(json) + "\n");
  files.Commit();
  return path;
}

}  // namespace opserve::client::workload
