#include "server/import/onnx/control_flow.h"

#include <algorithm>

#include "server/import/onnx/graph.h"
#include "server/import/onnx/scan.h"

namespace opserve::onnx_import {
namespace {

class ControlFlow {
 public:
  ControlFlow(const OnnxNode& node, SubgraphTranslator translate, Containers& containers)
      : node_(node),
        translate_(translate),
        containers_(containers),
        steps_(containers.steps()),
        writer_(steps_.writer()) {}

  absl::Status If() {
    std::vector<Subgraph> branches = {{"then_branch"}, {"else_branch"}};
    bool is_valid = containers_.CheckTensors(node_.op, node_.inputs);
    for (const Subgraph& branch : branches) {
      is_valid &= HasCounts(node_, branch.name, 0, node_.outputs.size(), writer_);
    }
    if (!is_valid) return absl::OkStatus();
    std::array<NameList, 2> results;
    for (const int side : {0, 1}) {
      const NetworkWriter::Redirect into_branch(writer_, branches[side]);
      ASSIGN_OR_RETURN(results[side], translate_(branches[side].name, {}));
    }
    OnnxNode flat{"If", node_.inputs};
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      Form form = containers_.FormOf(results[0][i]);
      const Form other = containers_.FormOf(results[1][i]);
      form.is_optional |= other.is_optional;
      if (form.listed != other.listed) form.listed = 0;
      containers_.Unflatten(node_.outputs[i], form, flat.outputs);
      for (const int side : {0, 1}) {
        const NetworkWriter::Redirect into_branch(writer_, branches[side]);
        containers_.Flatten(node_.op, results[side][i], form, branches[side].outputs);
      }
    }
    AddIfNode(std::move(flat), std::move(branches), steps_);
    return absl::OkStatus();
  }

  absl::Status Loop() {
    const auto controls = std::span(node_.inputs).first(kLoopControls);
    const auto carried = std::span(node_.inputs).subspan(kLoopControls);
    if (std::ranges::count(carried, "") > 0 || node_.outputs.size() < carried.size()) {
      return Refuse("each carried value needs an input and an output");
    }
    if (!containers_.CheckTensors(node_.op, controls) ||
        !HasCounts(node_, "body", node_.inputs.size(), 1 + node_.outputs.size(), writer_)) {
      return absl::OkStatus();
    }
    const auto declared = InterfaceOf(node_.attributes.at("body")->g()).inputs;
    OnnxNode flat{"Loop", {controls.begin(), controls.end()}};
    std::vector<Form> forms;
    for (size_t i = 0; i < carried.size(); ++i) {
      Form& form = forms.emplace_back(containers_.FormOf(carried[i]));
      form.is_optional |= declared[kLoopControls + i]->type().has_optional_type();
      form.listed = 0;
      containers_.Flatten(node_.op, carried[i], form, flat.inputs);
    }
    Subgraph body = NewLoopBody(steps_);
    ASSIGN_OR_RETURN(const NameList results, FillBody(declared, forms, body));
    forms.resize(node_.outputs.size());
    NameList outputs = node_.outputs;
    for (size_t i = 0; i < forms.size(); ++i) {
      // An output has the type of the body's, which may be the element of an optional input.
      if (forms[i].is_optional && !containers_.FormOf(results[1 + i]).is_optional) {
        outputs[i] = steps_.NewName("optional");
      }
      containers_.Unflatten(outputs[i], forms[i], flat.outputs);
    }
    AddLoopNode(std::move(flat), std::move(body), steps_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == node_.outputs[i]) continue;
      containers_.Define(node_.outputs[i], containers_.ElementOf(outputs[i]));
    }
    return absl::OkStatus();
  }

  absl::Status SequenceMap() {
    if (std::ranges::count(node_.inputs, "") > 0) return Refuse("an input is missing");
    const std::optional<Sequence> first = containers_.SequenceOf(node_.op, node_.inputs[0]);
    if (!first || !HasCounts(node_, "body", node_.inputs.size(), node_.outputs.size(), writer_)) {
      return absl::OkStatus();
    }
    // Each copy of the body would have its own copy of the weights.
    constexpr size_t kMaxUnrolled = 64;
    const size_t length = containers_.FormOf(node_.inputs[0]).listed;
    bool unrolls = length > 0 && length <= kMaxUnrolled &&
                   node_.attributes.at("body")->g().initializer().empty();
    std::vector<ModelValue> inputs;
    for (const std::string& name : node_.inputs) {
      const std::optional<Sequence>& sequence =
          inputs.emplace_back(containers_.ElementOf(name)).sequence;
      unrolls &= !sequence || containers_.FormOf(name).listed == length;
    }
    return unrolls ? MapUnrolled(inputs, length) : MapInLoop(inputs, first->Length());
  }

 private:
  absl::Status Refuse(std::string_view note) {
    writer_.refusals().Add(Refusals::Kind::kOperand, node_.op, note);
    return absl::OkStatus();
  }

  // `forms` are those of the carried values. It gives the body's results, as the model has them.
  absl::StatusOr<NameList> FillBody(std::span<const onnx::ValueInfoProto* const> declared,
                                    std::span<const Form> forms, Subgraph& body) {
    const NetworkWriter::Redirect into_body(writer_, body);
    NameList inputs = body.inputs;
    // ONNX Runtime feeds these two as vectors to a body that declares them so.
    for (size_t i = 0; i < kLoopControls; ++i) {
      if (declared[i]->type().tensor_type().shape().dim_size() != 1) continue;
      inputs[i] = steps_.Reshape(inputs[i], steps_.IntVector(1));
    }
    for (const Form& form : forms) {
      inputs.push_back(writer_.NewName(Printable(declared[inputs.size()]->name())));
      containers_.Unflatten(inputs.back(), form, body.inputs);
    }
    ASSIGN_OR_RETURN(NameList results, translate_("body", inputs));
    const auto scans = std::span(results).subspan(1 + forms.size());
    containers_.CheckTensors(node_.op, std::span(results).first(1));
    containers_.CheckTensors(node_.op, scans);
    body.outputs = {results[0]};
    for (size_t i = 0; i < forms.size(); ++i) {
      containers_.Flatten(node_.op, results[1 + i], forms[i], body.outputs);
    }
    body.outputs.insert(body.outputs.end(), scans.begin(), scans.end());
    return results;
  }

  absl::StatusOr<NameList> MapOne(std::span<const ModelValue> inputs, const std::string& position) {
    NameList elements;
    for (const ModelValue& input : inputs) {
      elements.push_back(input.sequence ? input.sequence->At(position) : input.tensor);
    }
    ASSIGN_OR_RETURN(NameList results, translate_("body", elements));
    containers_.CheckTensors(node_.op, results);
    return results;
  }

  absl::Status MapUnrolled(std::span<const ModelValue> inputs, size_t length) {
    std::vector<NameList> lists(node_.outputs.size());
    for (size_t place = 0; place < length; ++place) {
      ASSIGN_OR_RETURN(const NameList results,
                       MapOne(inputs, steps_.Int(static_cast<int64_t>(place))));
      for (size_t i = 0; i < lists.size(); ++i) lists[i].push_back(results[i]);
    }
    for (size_t i = 0; i < lists.size(); ++i) {
      const std::optional<DType> dtype = writer_.DTypeOf(lists[i][0]);
      containers_.Define(node_.outputs[i],
                         {.sequence = Sequence::Listed(steps_, dtype, std::move(lists[i]))});
    }
    return absl::OkStatus();
  }

  absl::Status MapInLoop(std::span<const ModelValue> inputs, const std::string& length) {
    for (const ModelValue& other : inputs.subspan(1)) {
      if (!other.sequence) continue;
      steps_.Require(steps_.Op("Equal", {other.sequence->Length(), length}),
                     "sequences of one length");
    }
    Subgraph body = NewLoopBody(steps_);
    body.outputs = {body.inputs[1]};
    std::vector<Form> forms;
    {
      const NetworkWriter::Redirect into_body(writer_, body);
      ASSIGN_OR_RETURN(const NameList results, MapOne(inputs, body.inputs[0]));
      for (const std::string& result : results) {
        forms.push_back({.is_sequence = true, .dtype = writer_.DTypeOf(result)});
        const std::string so_far = writer_.NewName(result + "/so_far");
        containers_.Unflatten(so_far, forms.back(), body.inputs);
        containers_.Find(so_far).sequence->Insert(result).Pack().AppendTo(body.outputs);
      }
    }
    OnnxNode loop{"Loop", {length, ""}};
    for (size_t i = 0; i < forms.size(); ++i) {
      Sequence::Listed(steps_, forms[i].dtype, {}).Pack().AppendTo(loop.inputs);
      containers_.Unflatten(node_.outputs[i], forms[i], loop.outputs);
    }
    AddLoopNode(std::move(loop), std::move(body), steps_);
    return absl::OkStatus();
  }

  const OnnxNode& node_;
  const SubgraphTranslator translate_;
  Containers& containers_;
  Steps& steps_;
  NetworkWriter& writer_;
};

}  // namespace

bool IsControlFlow(std::string_view op) {
  return op == "If" || op == "Loop" || op == "Scan" || op == "SequenceMap";
}

absl::Status AddControlFlow(OnnxNode node, int version, SubgraphTranslator translate,
                            Containers& containers) {
  for (std::string& name : node.outputs) {
    if (name.empty()) name = containers.steps().writer().NewName("unused");
  }
  containers.steps().NameAfter(node.outputs[0]);
  if (node.op == "Scan") return AddScan(node, version, translate, containers);
  if (node.op == "Loop" && node.inputs.size() < kLoopControls) node.inputs.resize(kLoopControls);
  ControlFlow flow(node, translate, containers);
  if (node.op == "If") return flow.If();
  return node.op == "Loop" ? flow.Loop() : flow.SequenceMap();
}

}  // namespace opserve::onnx_import
