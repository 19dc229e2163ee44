// `run` and `op`, which compute tensors and save them.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/lib/bridge.h"
#include "client/workload/executor.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;
using internal::Throw;

constexpr int64_t kPreviewValues = 8;
constexpr int kMaxAttrDepth = 16;

struct Output {
  std::string name;
  Array array;
  std::filesystem::path path;  // Empty to show it without saving it.
};

// One that stays inside its folder, and differs for different outputs.
std::string FileNameOf(std::string_view output) {
  std::string name;
  for (const unsigned char byte : output) {
    if (byte == '/' || byte == '%' || byte < ' ') {
      name += fmt::format("%{:02X}", byte);
    } else {
      name += static_cast<char>(byte);
    }
  }
  return name + ".npy";
}

std::string Preview(const Array& array) {
  const opserve::TensorType type = internal::ToCore(array.type());
  const int64_t count = std::min(type.element_count(), kPreviewValues);
  std::vector<std::string> shown;
  VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
    for (const T value : std::span(reinterpret_cast<const T*>(array.bytes().data()), count)) {
      if constexpr (std::is_integral_v<T>) {
        shown.push_back(fmt::format("{:d}", value));
      } else {
        const auto number = static_cast<double>(value);
        shown.push_back(std::isnan(number) ? "nan" : fmt::format("{:g}", number));
      }
    }
  });
  if (count < type.element_count()) shown.emplace_back("...");
  return fmt::format("[{}]", fmt::join(shown, ", "));
}

ExitCode SaveAndShow(Context& context, const std::vector<Output>& outputs, const RunStats& stats) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, array, path] : outputs) {
    list.push_back(ToJson(NamedType{name, array.type()}));
    if (!path.empty()) {
      array.Save(path);
      list.back()["file"] = path.string();
    }
    rows.push_back({name, ToString(array.type()), path.empty() ? Preview(array) : path.string()});
  }
  context.WarnOfFallbacks(stats.fallbacks);
  if (context.flags().json) {
    context.Print({{"backend", stats.backend},
                   {"precision", stats.precision},
                   {"compute_ms", stats.compute_ms},
                   {"fallbacks", stats.fallbacks},
                   {"outputs", list}});
  } else {
    Console& console = context.console();
    console.PrintTable(rows);
    console.Print(console.Paint(
        fmt::format("{:.3f} ms on {}, {}", stats.compute_ms, stats.backend, stats.precision),
        Style::kDim));
  }
  return ExitCode::kOk;
}

Attr ToAttr(const Json& value, int depth = 0) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array() || depth == kMaxAttrDepth) {
    Throw(Reason::kInvalidAttribute, "it must be a number, a boolean, a word or a JSON list");
  }
  Attr::List items;
  for (const Json& item : value) items.push_back(ToAttr(item, depth + 1));
  return items;
}

Attrs ParseAttrs(const std::vector<std::string>& assignments) {
  Attrs attrs;
  for (const std::string& assignment : assignments) {
    const auto [key, text] = SplitAssignment("--attr", assignment);
    InContext("--attr " + assignment, [&] {
      const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
      const bool is_word = value.is_discarded() && !text.starts_with('[');
      if (!attrs.emplace(key, is_word ? Attr(text) : ToAttr(value)).second) {
        Throw(Reason::kInvalidAttribute, "the attribute is given twice");
      }
    });
  }
  return attrs;
}

}  // namespace

ExitCode RunCommand::Execute(Context& context) const {
  const NetworkFile file =
      LoadNetworkFile(network, context.flags().precision, MissingInputs::kLeaveOut);
  const Client& client = context.Connect();
  const RunResult result = InContext(network.path, [&] {
    return MakeExecutor(*workload::ModeNamed(mode), client, file.network,
                        file.options)(file.inputs);
  });

  const std::filesystem::path folder = output_dir;
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) Throw(Reason::kInvalidFile, "{}: cannot make it: {}", output_dir, error.message());
  std::vector<Output> outputs;
  for (const std::string& name : file.network.outputs()) {
    outputs.push_back(
        {name, result.outputs.at(name), folder.empty() ? folder : folder / FileNameOf(name)});
  }
  return SaveAndShow(context, outputs, result.stats);
}

ExitCode OpCommand::Execute(Context& context) const {
  const Attrs parsed_attrs = ParseAttrs(attrs);
  std::vector<Operand> operands;
  operands.reserve(inputs.size());
  for (const std::string& path : inputs) operands.emplace_back(Array::Load(path));

  const std::vector<std::string> paths = outputs.empty() ? std::vector{std::string()} : outputs;
  const std::vector<Tensor> tensors =
      context.Connect().CallMany(op, operands, std::ssize(paths), parsed_attrs);
  std::vector<Output> results;
  results.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    results.push_back({fmt::format("output {}", i), tensors[i].Download(), paths[i]});
  }
  return SaveAndShow(context, results, tensors.front().Wait());
}

}  // namespace opserve::client::cli
