#include "kernels/diagnosis/dot.h"

#include <absl/strings/str_replace.h>

#include <map>

#include "kernels/diagnosis/audit.h"

namespace opserve::diagnosis {
namespace {

// One string of several lines, in which nothing is an escape or an entity.
std::string Label(const std::vector<std::string>& lines) {
  std::vector<std::string> escaped;
  for (const std::string& line : lines) {
    // fmt escapes quotes, backslashes and control characters. Its "\n" is a new line here too.
    const std::string literal = fmt::format("{:?}", line);
    escaped.push_back(absl::StrReplaceAll(literal.substr(1, literal.size() - 2), {{"&", "&amp;"}}));
  }
  return fmt::format(R"("{}")", fmt::join(escaped, R"(\n)"));
}

class Drawing {
 public:
  explicit Drawing(const Network& network) : network_(network) {
    for (const NamedType& input : network.spec().inputs) {
      frame_.emplace(frame_.size(), AddVertex({input.name}, "shape=ellipse"));
    }
  }

  void AddStage(const Stage& plan, std::span<const double>& step_times) {
    sources_.clear();
    for (int storage = 0; const int value : plan.boundary.inputs)
      sources_[storage++] = frame_[value];
    for (const auto& [form, step, rebuild] : plan.derivations) {
      sources_[step.output.storage] = sources_[step.inputs[0].storage];
    }
    for (const Step& step : plan.steps) {
      std::vector<std::string> nodes, lines = {step.name, KernelOf(step)};
      for (const int node : step.origins) nodes.push_back(network_.spec().nodes[node].outputs[0]);
      if (!nodes.empty()) lines.push_back(fmt::format("for {}", fmt::join(nodes, ", ")));
      if (!step_times.empty()) {
        lines.push_back(fmt::format("{:.4f} ms", step_times.front()));
        step_times = step_times.subspan(1);
      }
      const int vertex = AddVertex(lines, step.fallback_reason.empty()
                                              ? "shape=box"
                                              : "shape=box, style=filled, fillcolor=gold");
      for (const Operand& input : step.inputs) AddEdge(input, vertex);
      sources_[step.output.storage] = vertex;
      for (const Operand& extra : step.extra_outputs) sources_[extra.storage] = vertex;
    }
    if (!plan.is_last()) return AddBoundary(plan);
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      AddEdge(plan.outputs[i], AddVertex({network_.outputs()[i].name}, "shape=ellipse"));
    }
  }

  std::string Finish() const {
    return fmt::format(
        "digraph plan {{\n  node [fontname=Helvetica, fontsize=11];\n"
        "  edge [fontname=Helvetica, fontsize=9];\n{}}}\n",
        body_);
  }

 private:
  void AddBoundary(const Stage& stage) {
    const Call& call = network_.schedule().calls[stage.boundary.position];
    static constexpr std::array kLabels = {"the shape of", "the branch of",         "",
                                           "the start of", "an iteration of",       "an append in",
                                           "a gather in",  "the end of a branch in"};
    const int note = AddVertex(
        {kLabels[static_cast<size_t>(call.kind)], network_.spec().nodes[call.node].outputs[0]},
        "shape=note");
    auto output = stage.outputs.begin();
    for (size_t i = 0; i < stage.boundary.argument_count; ++i) AddEdge(*output++, note);
    for (const Boundary::Export& exported : stage.boundary.exports) {
      if (!exported.constant) frame_[exported.value] = sources_[output++->storage];
    }
    if (stage.boundary.exit != Boundary::Exit::kLoop) return;
    for (size_t i = 0; i < call.output_count; ++i) frame_[call.first_output + i] = note;
  }

  int AddVertex(const std::vector<std::string>& lines, std::string_view style) {
    body_ += fmt::format("  v{} [label={}, {}];\n", vertex_count_, Label(lines), style);
    return vertex_count_++;
  }

  void AddEdge(const Operand& operand, int reader) {
    if (const std::optional<int> source = sources_[operand.storage]) {
      body_ += fmt::format("  v{} -> v{} [label={}];\n", *source, reader,
                           Label({" " + format_as(operand.layout)}));
    }
  }

  const Network& network_;
  std::string body_;
  int vertex_count_ = 0;
  std::map<int, std::optional<int>> frame_;  // The vertex of each value that passes between stages.
  std::map<int, std::optional<int>> sources_;  // The vertex that fills each storage, if any.
};

}  // namespace

std::string ToDot(const Network& network, const CompiledPlan& compiled,
                  std::span<const double> step_times) {
  Drawing drawing(network);
  for (const Stage* stage : compiled.Stages()) drawing.AddStage(*stage, step_times);
  return drawing.Finish();
}

}  // namespace opserve::diagnosis
