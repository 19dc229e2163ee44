// `run` and `op`, which compute tensors and save them.

#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/classes.h"
#include "client/cli/commands.h"
#include "client/cli/file_names.h"
#include "client/cli/json_attr.h"
#include "client/cli/network_file.h"
#include "client/lib/bridge.h"
#include "client/lib/staged_files.h"
#include "client/workload/executor.h"
#include "client/workload/files.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;
using internal::Throw;

constexpr int64_t kPreviewValues = 8;
constexpr int kDefaultTop = 5;

struct Output {
  std::string name;
  Array array;
  std::filesystem::path path;                 // Empty to show it without saving it.
  std::vector<std::vector<RankedClass>> top;  // By sample.
};

std::string Preview(const Array& array) {
  const opserve::TensorType type = internal::ToCore(array.type());
  const int64_t count = std::min(type.element_count(), kPreviewValues);
  std::vector<std::string> shown;
  VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
    const T* next = reinterpret_cast<const T*>(array.bytes().data());
    while (std::ssize(shown) < count) {
      if constexpr (std::is_integral_v<T>) {
        shown.push_back(fmt::format("{:d}", *next++));
      } else {
        const auto number = static_cast<double>(*next++);
        shown.push_back(std::isnan(number) ? "nan" : fmt::format("{:g}", number));
        if (IsComplex(type.dtype))
          shown.back() += fmt::format("{:+g}j", static_cast<double>(*next++));
      }
    }
  });
  if (count < type.element_count()) shown.emplace_back("...");
  return fmt::format("[{}]", fmt::join(shown, ", "));
}

void WarnOfNan(Console& console, const Output& output) {
  const opserve::TensorType type = internal::ToCore(output.array.type()).AsReal();
  if (!IsFloat(type.dtype)) return;
  const int64_t count = VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) -> int64_t {
    const std::span values(reinterpret_cast<const T*>(output.array.bytes().data()),
                           type.element_count());
    return std::ranges::count_if(values, [](T x) { return std::isnan(static_cast<double>(x)); });
  });
  if (count == 0) return;
  console.Warn(fmt::format(
      "output {:?} is NaN in {} of {} places; opserve compare finds the first node that is",
      output.name, count, type.element_count()));
}

Json ToJson(const std::vector<RankedClass>& classes) {
  Json list = Json::array();
  for (const auto& [index, score, probability, label] : classes) {
    list.push_back({{"index", index}, {"score", score}, {"probability", probability}});
    if (!label.empty()) list.back()["label"] = label;
  }
  return list;
}

void PrintTop(Console& console, const Output& output) {
  for (size_t sample = 0; sample < output.top.size(); ++sample) {
    if (output.top.size() > 1) {
      console.Print(console.Paint(fmt::format("{}[{}]", output.name, sample), Style::kBold));
    }
    std::vector<std::vector<std::string>> rows;
    for (const RankedClass& one : output.top[sample]) {
      rows.push_back(
          {fmt::format("{:5.1f}%", 100 * one.probability), std::to_string(one.index), one.label});
    }
    console.PrintTable(rows);
  }
}

ExitCode SaveAndShow(Context& context, const std::vector<Output>& outputs, const RunStats& stats) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows;
  internal::StagedFiles files;
  for (const auto& [name, array, path, top] : outputs) {
    Json& entry = list.emplace_back(cli::ToJson(NamedType{name, array.type()}));
    for (const std::vector<RankedClass>& classes : top) entry["top"].push_back(ToJson(classes));
    if (!path.empty()) {
      files.Add(path, array);
      entry["file"] = path.string();
      rows.push_back({name, ToString(array.type()), path.string()});
    } else if (top.empty()) {
      rows.push_back({name, ToString(array.type()), Preview(array)});
    }
  }
  files.Commit();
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
    for (const Output& output : outputs) PrintTop(console, output);
    console.Print(console.Paint(
        fmt::format("{:.3f} ms on {}, {}", stats.compute_ms, stats.backend, stats.precision),
        Style::kDim));
  }
  return ExitCode::kOk;
}

// The first that has classes, and as many as there are labels, if there are any.
Output& FindScores(std::vector<Output>& outputs, int64_t label_count) {
  std::vector<std::string> types;
  for (Output& output : outputs) {
    const int64_t count = ClassCount(output.array.type().shape);
    if (label_count > 0 ? count == label_count : count > 0) return output;
    types.push_back(ToString(output.array.type()));
  }
  if (label_count > 0) {
    Throw(Reason::kShapeMismatch, "--labels has {0} lines, and needs an output of [N,{0}], got {1}",
          label_count, fmt::join(types, ", "));
  }
  Throw(Reason::kShapeMismatch, "--top needs an output of [N,classes], got {}",
        fmt::join(types, ", "));
}

Attrs ParseAttrs(const std::vector<std::string>& assignments) {
  Attrs attrs;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == 0 || equals == std::string::npos) {
      Throw(Reason::kInvalidRequest, "--attr takes KEY=VALUE, got {:?}", assignment);
    }
    const std::string key = assignment.substr(0, equals), text = assignment.substr(equals + 1);
    InContext("--attr " + assignment, [&] {
      const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
      const bool is_word = value.is_discarded() && !text.starts_with('[');
      if (!attrs.emplace(key, is_word ? Attr(text) : AttrFromJson(value)).second) {
        Throw(Reason::kInvalidAttribute, "the attribute is given twice");
      }
    });
  }
  return attrs;
}

// The server cannot know how its caller asks for more outputs than one.
void WaitWithHint(const Tensor& sole_output) {
  try {
    sole_output.Wait();
  } catch (const Error& error) {
    if (!absl::StrContains(error.what(), " outputs")) throw;
    throw Error(error.code(),
                std::string(error.what()) + "; give --output-count N, or one -o per output",
                error.details());
  }
}

}  // namespace

ExitCode RunCommand::Execute(Context& context) const {
  const std::vector<std::string> label_texts =
      labels.empty() ? std::vector<std::string>() : ReadLabels(labels);
  const NetworkFile file = LoadNetworkFile(context, network, MissingInputs::kRefuse);
  const Client& client = context.Connect();
  const RunResult result = InContext(network.path, [&] {
    if (file.builder) {
      return MakeExecutor(*workload::ModeNamed(mode), client, *file.builder,
                          file.options)(file.inputs);
    }
    if (mode == "eager") Throw(Reason::kInvalidRequest, "a served model runs only in graph mode");
    return file.served->Run(file.inputs, file.options);
  });

  const std::filesystem::path folder = output_dir;
  if (!folder.empty()) workload::MakeFolder(folder);
  const std::map<std::string, std::string> file_names = FileNamesOf(file.output_names());
  std::vector<Output> outputs;
  for (const std::string& name : file.output_names()) {
    outputs.push_back(
        {name, result.outputs.at(name), folder.empty() ? folder : folder / file_names.at(name)});
    WarnOfNan(context.console(), outputs.back());
  }
  if (top || !labels.empty()) {
    Output& scores = FindScores(outputs, std::ssize(label_texts));
    scores.top = TopClasses(scores.array, top.value_or(kDefaultTop), label_texts);
  }
  return SaveAndShow(context, outputs, result.stats);
}

ExitCode OpCommand::Execute(Context& context) const {
  const Attrs parsed_attrs = ParseAttrs(attrs);
  std::vector<Operand> operands;
  operands.reserve(inputs.size());
  for (const std::string& path : inputs) {
    // An empty vector stands for an optional input that is left out.
    operands.emplace_back(path == "-" ? Array({0}, std::vector<float>()) : Array::Load(path));
  }

  std::vector<std::string> paths = outputs;
  if (output_count && *output_count < std::ssize(paths)) {
    Throw(Reason::kInvalidRequest, "--output-count is {}, but -o is given {} times", *output_count,
          paths.size());
  }
  paths.resize(std::max<size_t>(paths.size(), output_count.value_or(1)));
  const std::vector<Tensor> tensors =
      context.Connect().CallMany(op, operands, std::ssize(paths), parsed_attrs);
  if (outputs.empty() && !output_count) WaitWithHint(tensors.front());
  std::vector<Output> results;
  results.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    results.push_back({fmt::format("output {}", i), tensors[i].Download(), paths[i]});
  }
  return SaveAndShow(context, results, tensors.front().Wait());
}

}  // namespace opserve::client::cli
