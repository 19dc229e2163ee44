#include "server/import/onnx/scan.h"

#include <algorithm>

#include "kernels/ops/attributes.h"

namespace opserve::onnx_import {
namespace {

using Kind = Refusals::Kind;

class Scan {
 public:
  Scan(const OnnxNode& node, SubgraphTranslator translate, Containers& containers)
      : node_(node),
        translate_(translate),
        containers_(containers),
        s_(containers.steps()),
        writer_(s_.writer()) {}

  absl::Status Add() {
    if (!Check(node_.inputs)) return absl::OkStatus();
    const size_t scans = node_.inputs.size() - states_, results = node_.outputs.size() - states_;
    const Dims axes = List("scan_input_axes", scans, -kMaxRank, kMaxRank);
    const Dims directions = List("scan_input_directions", scans, 0, 1);
    const Dims out_axes = List("scan_output_axes", results, -kMaxRank, kMaxRank);
    const Dims out_directions = List("scan_output_directions", results, 0, 1);

    const std::string length =
        CommonSize(std::span(node_.inputs).subspan(states_), axes, "scan inputs of one length");
    NameList outputs = node_.outputs;
    for (size_t i = 0; i < results; ++i) {
      if (out_axes[i] != 0 || out_directions[i] != 0) outputs[states_ + i] = s_.NewName("stacked");
    }
    RETURN_IF_ERROR(AddLoop(node_.inputs, axes, directions, length, outputs));
    for (size_t i = 0; i < results; ++i) {
      const std::string& output = node_.outputs[states_ + i];
      std::string stacked = outputs[states_ + i];
      if (stacked == output) continue;
      s_.NameAfter(output);
      if (out_directions[i] != 0) stacked = Reversed(stacked);
      containers_.Define(output,
                         {out_axes[i] == 0 ? stacked : MoveFirstAxis(stacked, out_axes[i])});
    }
    return absl::OkStatus();
  }

  // In opset 8 every operand has a batch axis first, and each row may have a length of its own.
  absl::Status AddBatched() {
    const auto operands = std::span(node_.inputs).subspan(1);
    if (!Check(operands)) return absl::OkStatus();
    const auto scans = operands.subspan(states_);
    const Dims directions = List("directions", scans.size(), 0, 1);
    const auto batched = std::span(node_.inputs).subspan(node_.HasInput(0) ? 0 : 1);
    const std::string batch = CommonSize(batched, Dims(batched.size()), "inputs of one batch size");
    const std::string longest =
        CommonSize(scans, Dims(scans.size(), 1), "scan inputs of one length");

    Subgraph body = NewLoopBody(s_);
    {
      const NetworkWriter::Redirect into_body(writer_, body);
      const auto row_of = [&](const std::string& x) {
        return s_.Op("Gather", {x, body.inputs[0]});
      };
      NameList rows, results;
      std::ranges::transform(operands, std::back_inserter(rows), row_of);
      while (results.size() < node_.outputs.size()) results.push_back(s_.NewName("row"));
      std::string length = longest;
      if (node_.HasInput(0)) {
        length = row_of(node_.inputs[0]);
        s_.Require(s_.Op("And", {s_.Op("Greater", {length, s_.Int(0)}),
                                 s_.Op("LessOrEqual", {length, longest})}),
                   "sequence_lens from 1 to the scan inputs' length");
      }
      RETURN_IF_ERROR(AddLoop(rows, Dims(scans.size()), directions, length, results));
      for (std::string& result : std::span(results).subspan(states_)) {
        if (node_.HasInput(0)) result = Padded(result, s_.Op("Sub", {longest, length}), 0);
      }
      body.outputs = {body.inputs[1]};
      body.outputs.insert(body.outputs.end(), results.begin(), results.end());
    }
    AddLoopNode({"Loop", {batch, ""}, node_.outputs}, std::move(body), s_);
    return absl::OkStatus();
  }

 private:
  // `operands` are the states and then the scan inputs.
  bool Check(std::span<const std::string> operands) {
    const int64_t scans = node_.attributes.at("num_scan_inputs")->i();
    if (scans < 1 || scans > std::ssize(operands)) {
      writer_.refusals().Add(Kind::kAttribute, "Scan.num_scan_inputs",
                             fmt::format("must be in [1, {}], got {}", operands.size(), scans));
      return false;
    }
    states_ = operands.size() - scans;
    if (std::ranges::count(operands, "") > 0 || node_.outputs.size() < states_) {
      writer_.refusals().Add(Kind::kOperand, node_.op,
                             "no input may be left out, and each state needs an output");
      return false;
    }
    return containers_.CheckTensors(node_.op, node_.inputs) &&
           HasCounts(node_, "body", operands.size(), node_.outputs.size(), writer_);
  }

  // Zeros if the attribute is absent or refused.
  Dims List(std::string_view name, size_t count, int64_t lowest, int64_t highest) {
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) return Dims(count);
    Dims values(found->second->ints().begin(), found->second->ints().end());
    const auto is_within = [&](int64_t value) { return value >= lowest && value <= highest; };
    if (values.size() == count && std::ranges::all_of(values, is_within)) return values;
    writer_.refusals().Add(Kind::kAttribute, fmt::format("Scan.{}", name),
                           fmt::format("must hold {} values in [{}, {}]", count, lowest, highest));
    return Dims(count);
  }

  // `x` itself, or an error that names the axis if it has no such one.
  std::string WithAxis(const std::string& x, int64_t axis) {
    return s_.Op("Concat", {x}, Steps::Axis(axis));
  }

  std::string CommonSize(std::span<const std::string> tensors, const Dims& axes,
                         std::string_view requirement) {
    const auto size_of = [&](size_t i) {
      return s_.Op("Gather", {s_.Op("Shape", {WithAxis(tensors[i], axes[i])}), s_.Int(axes[i])});
    };
    std::string size = size_of(0);
    for (size_t i = 1; i < tensors.size(); ++i) {
      s_.Require(s_.Op("Equal", {size_of(i), size}), requirement);
    }
    return size;
  }

  absl::Status AddLoop(std::span<const std::string> operands, const Dims& axes,
                       const Dims& directions, const std::string& length, NameList outputs) {
    OnnxNode loop{"Loop", {length, ""}, std::move(outputs)};
    // A body that never runs still needs a slice, for the shapes of its results.
    const std::string missing = s_.Op("Max", {s_.Op("Sub", {s_.Int(1), length}), s_.Int(0)});
    NameList scans;
    for (size_t i = 0; i < axes.size(); ++i) {
      scans.push_back(Padded(operands[states_ + i], missing, axes[i]));
    }
    Subgraph body = NewLoopBody(s_);
    {
      const NetworkWriter::Redirect into_body(writer_, body);
      NameList inputs;
      for (const std::string& initial : operands.first(states_)) {
        loop.inputs.push_back(initial);
        body.inputs.push_back(inputs.emplace_back(s_.NewName("state")));
        writer_.DeclareDType(inputs.back(), writer_.DTypeOf(initial));
      }
      for (size_t i = 0; i < axes.size(); ++i) {
        std::string position = body.inputs[0];
        if (directions[i] != 0) {
          position = s_.Op("Sub", {s_.Op("Sub", {length, s_.Int(1)}), position});
        }
        inputs.push_back(s_.Op("Gather", {scans[i], position}, Steps::Axis(axes[i])));
      }
      ASSIGN_OR_RETURN(body.outputs, translate_("body", inputs));
      containers_.CheckTensors(node_.op, body.outputs);
      body.outputs.insert(body.outputs.begin(), body.inputs[1]);
    }
    AddLoopNode(std::move(loop), std::move(body), s_);
    return absl::OkStatus();
  }

  std::string Reversed(const std::string& x) {
    const std::string back = s_.IntVector(-1);
    return s_.Op("Slice", {x, back, writer_.Ints({INT64_MIN}), s_.IntVector(0), back});
  }

  // With `count` slices of zeros at the end of `axis`.
  std::string Padded(const std::string& x, const std::string& count, int64_t axis) {
    return s_.Op("Pad", {x, s_.Op("Mul", {count, writer_.Ints({0, 1})}), "", s_.IntVector(axis)});
  }

  // The rank is not known yet, so the axes before and after the new place are each merged into one.
  std::string MoveFirstAxis(const std::string& stacked, int64_t axis) {
    const std::string x = WithAxis(stacked, axis);
    const auto sizes = [&](int64_t start, int64_t end) {
      return s_.Op("Shape", {x}, {{"start", ToAttr(start)}, {"end", ToAttr(end)}});
    };
    const auto joined = [&](NameList parts) {
      return s_.Op("Concat", std::move(parts), Steps::Axis(0));
    };
    const int64_t cut = axis == -1 ? kMaxRank : axis + 1;
    const std::string length = sizes(0, 1), before = sizes(1, cut), after = sizes(cut, kMaxRank);
    const std::string merged = s_.Reshape(
        x, joined({length, s_.Op("ReduceProd", {before}), s_.Op("ReduceProd", {after})}));
    const std::string moved = s_.Op("Transpose", {merged}, {{"perm", ToAttr(Dims{1, 0, 2})}});
    return s_.Reshape(moved, joined({before, length, after}));
  }

  const OnnxNode& node_;
  const SubgraphTranslator translate_;
  Containers& containers_;
  Steps& s_;
  NetworkWriter& writer_;
  size_t states_ = 0;
};

}  // namespace

absl::Status AddScan(const OnnxNode& node, int version, SubgraphTranslator translate,
                     Containers& containers) {
  constexpr int kBatchedVersion = 8;
  Scan scan(node, translate, containers);
  return version == kBatchedVersion ? scan.AddBatched() : scan.Add();
}

}  // namespace opserve::onnx_import
