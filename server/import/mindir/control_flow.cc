#include "server/import/mindir/control_flow.h"

#include <algorithm>
#include <array>

#include "kernels/ops/attributes.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;
using Names = absl::flat_hash_set<std::string>;

Names DefinedIn(const Subgraph& subgraph) {
  Names names(subgraph.inputs.begin(), subgraph.inputs.end());
  for (const NodeSpec& node : subgraph.nodes)
    names.insert(node.outputs.begin(), node.outputs.end());
  return names;
}

bool IsAmong(const Value& leaf, const Names& names) {
  return leaf.Is(Kind::kSymbol) && names.contains(leaf.text());
}

// Fills the place of `leaf` where a path has no such value. Nothing reads it.
std::string Filler(NetworkWriter& writer, const Value& leaf) {
  return writer.Materialize(Value::Integer(0), "", writer.NaturalDType(leaf));
}

std::string NameLike(NetworkWriter& writer, std::string_view hint, const Value& leaf) {
  std::string name = writer.NewName(hint);
  writer.DeclareDType(name, writer.NaturalDType(leaf));
  return name;
}

// Closes the node's subgraphs, and adds it.
void AddWithSubgraphs(NetworkWriter& writer, NodeSpec node) {
  for (Subgraph& subgraph : node.subgraphs) Prune(subgraph.nodes, subgraph.outputs);
  const std::vector<std::string> captured = model_import::Capture(node.subgraphs);
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
  if (node.op == "onnx.Loop") node.attrs["captured"] = ToAttr(captured.size());
  writer.Add(std::move(node));
}

// Gives an If the outputs by which the results of its two branches become one value.
class Join {
 public:
  Join(NetworkWriter& writer, NodeSpec& node)
      : writer_(writer),
        node_(node),
        defined_{DefinedIn(node.subgraphs[0]), DefinedIn(node.subgraphs[1])} {}

  Value Merge(const Value& a, const Value& b) {
    if (a.Is(Kind::kRefused) || b.Is(Kind::kRefused)) return Value(Kind::kRefused);
    if (a.Is(Kind::kJump) && b.Is(Kind::kJump)) return MergeJumps(a.items(), b.items());
    if (a.Is(Kind::kJump) || b.Is(Kind::kJump)) {
      return writer_.Refuse(Refusals::Kind::kOperand, "recursion");
    }
    if (a.HasFormOf(b)) {
      Values items;
      for (size_t i = 0; i < a.items().size(); ++i) {
        items.push_back(Merge(a.items()[i], b.items()[i]));
      }
      return a.WithItems(std::move(items));
    }
    const auto is_tensor = [](const Value& v) { return v.is_number() || v.Is(Kind::kSymbol); };
    if (!is_tensor(a) || !is_tensor(b)) {
      return writer_.Refuse(Refusals::Kind::kOperand, "if",
                            fmt::format("its branches give {} and {}, which are not alike",
                                        Describe(a), Describe(b)));
    }
    const Value& typed = a.is_number() ? b : a;
    const auto name_in = [&](int side, const Value& leaf) {
      const NetworkWriter::Redirect into_branch(writer_, node_.subgraphs[side]);
      return leaf.is_number() ? writer_.Materialize(leaf, "if", writer_.NaturalDType(typed))
                              : leaf.text();
    };
    return AddOutput({name_in(0, a), name_in(1, b)}, typed);
  }

 private:
  Value MergeJumps(const Values& a, const Values& b) {
    std::map<int64_t, std::array<const Value*, 2>> by_function;
    for (const Value& call : std::span(a).subspan(1)) by_function[call.integer()][0] = &call;
    for (const Value& call : std::span(b).subspan(1)) by_function[call.integer()][1] = &call;
    Values items = {Merge(a[0], b[0])};
    for (const auto& [function, calls] : by_function) {
      const int side = calls[0] != nullptr ? 0 : 1;
      items.push_back(calls[1 - side] != nullptr ? Merge(*calls[0], *calls[1])
                                                 : TakeFrom(side, *calls[side]));
      if (!items.back().Is(Kind::kClosure)) return items.back();
    }
    return Value(Kind::kJump, std::move(items));
  }

  // For a value that is read only after that branch has run.
  Value TakeFrom(int side, const Value& value) {
    return MapLeaves(value, [&](const Value& leaf) {
      if (!IsAmong(leaf, defined_[side])) return leaf;
      std::array<std::string, 2> names;
      names[side] = leaf.text();
      names[1 - side] = Filler(writer_, leaf);
      return AddOutput(names, leaf);
    });
  }

  Value AddOutput(const std::array<std::string, 2>& names, const Value& like) {
    for (const int side : {0, 1}) node_.subgraphs[side].outputs.push_back(names[side]);
    return Value::Symbol(node_.outputs.emplace_back(NameLike(writer_, "if", like)));
  }

  NetworkWriter& writer_;
  NodeSpec& node_;
  const std::array<Names, 2> defined_;
};

// One attempt at a loop's body, on a guess of which arguments change.
class Iteration {
 public:
  Iteration(NetworkWriter& writer, const Value& first, const std::vector<bool>& changes)
      : writer_(writer), first_(LeavesOf(first)) {
    body_.inputs = {writer.NewName("while/iteration"), writer.NewName("while/condition")};
    node_.inputs = {writer.LeftOut(), writer.LeftOut()};
    body_.outputs.emplace_back();  // For the condition.
    size_t index = 0;
    closure_ = MapLeaves(first, [&](const Value& leaf) {
      return changes[index++] ? Carry(writer.Materialize(leaf, "while"), leaf) : leaf;
    });
  }

  Subgraph& body() { return body_; }
  const Value& closure() const { return closure_; }

  // Marks the arguments that `next` changes against the guess, and returns whether there are any.
  bool Revise(const Values& next, std::vector<bool>& changes) const {
    bool is_revised = false;
    for (size_t i = 0; i < next.size(); ++i) {
      if (changes[i] || next[i].HasFormOf(first_[i])) continue;
      changes[i] = is_revised = true;
    }
    return is_revised;
  }

  // Adds the loop, and returns `jump` as it is after the last iteration.
  Value Finish(const Value& jump, const Values& next, const std::vector<bool>& changes) && {
    {
      const NetworkWriter::Redirect into_body(writer_, body_);
      body_.outputs[0] = GoesTo(writer_, jump, closure_.integer()).text();
      for (size_t i = 0; i < next.size(); ++i) {
        if (!changes[i]) continue;
        body_.outputs.push_back(
            writer_.Materialize(next[i], "while", writer_.NaturalDType(first_[i])));
      }
    }
    Values exits = jump.items();
    std::erase_if(exits, [&](const Value& item) { return item.HasFormOf(closure_); });
    if (exits.size() == 1)
      return writer_.Refuse(Refusals::Kind::kOperand, "while", "it never ends");
    if (exits.size() == 2) exits[0] = Value::Integer(exits[1].integer());
    const Names defined = DefinedIn(body_);
    Value exit = MapLeaves(jump.WithItems(std::move(exits)), [&](const Value& leaf) {
      if (!IsAmong(leaf, defined)) return leaf;
      Carry(Filler(writer_, leaf), leaf);
      body_.outputs.push_back(leaf.text());
      return Value::Symbol(node_.outputs.back());
    });
    node_.subgraphs.push_back(std::move(body_));
    AddWithSubgraphs(writer_, std::move(node_));
    return exit;
  }

 private:
  // Returns what the body calls it.
  Value Carry(std::string initial, const Value& like) {
    node_.inputs.push_back(std::move(initial));
    node_.outputs.push_back(NameLike(writer_, "while", like));
    return Value::Symbol(body_.inputs.emplace_back(NameLike(writer_, "while/carried", like)));
  }

  NetworkWriter& writer_;
  const Values first_;
  NodeSpec node_{"onnx.Loop"};
  Subgraph body_{"body"};
  Value closure_;
};

}  // namespace

Value AddIf(NetworkWriter& writer, const Value& condition, absl::FunctionRef<Value()> if_true,
            absl::FunctionRef<Value()> if_false) {
  NodeSpec node{.op = "onnx.If",
                .inputs = {writer.Materialize(condition, "if", DType::kBool)},
                .subgraphs = {{"then_branch"}, {"else_branch"}}};
  std::array<Value, 2> results;
  for (const int side : {0, 1}) {
    const NetworkWriter::Redirect into_branch(writer, node.subgraphs[side]);
    results[side] = side == 0 ? if_true() : if_false();
  }
  if (!writer.Charge(results[0].expanded_bytes()) || !writer.Charge(results[1].expanded_bytes())) {
    return Value(Kind::kRefused);
  }
  const bool may_raise = results[0].Is(Kind::kRaised) || results[1].Is(Kind::kRaised);
  Value result = may_raise ? Value() : Join(writer, node).Merge(results[0], results[1]);
  std::vector<NodeSpec> after;
  if (node.outputs.empty()) {  // A node needs one.
    node.outputs.push_back(writer.NewName("if"));
    if (may_raise) result = Value::Raised(node.outputs[0]);
    for (const int side : {0, 1}) {
      Subgraph& branch = node.subgraphs[side];
      const bool raises = results[side].Is(Kind::kRaised);
      branch.outputs.push_back(raises ? results[side].text() : node.inputs[0]);
      if (!may_raise || raises) continue;
      after.swap(branch.nodes);
      result = results[side];
    }
  }
  AddWithSubgraphs(writer, std::move(node));
  for (NodeSpec& passed : after) writer.Append(std::move(passed));
  return result;
}

Value AddLoop(NetworkWriter& writer, const Value& first,
              absl::FunctionRef<Value(const Value& closure)> call) {
  std::vector<bool> changes(LeavesOf(first).size());
  while (writer.Charge(first.expanded_bytes())) {
    Iteration iteration(writer, first, changes);
    Value jump;
    {
      const NetworkWriter::Redirect into_body(writer, iteration.body());
      jump = call(iteration.closure());
    }
    if (jump.Is(Kind::kRefused) || !writer.Charge(jump.expanded_bytes())) break;
    if (!jump.Is(Kind::kJump)) return writer.Refuse(Refusals::Kind::kOperand, "recursion");
    const auto again = std::ranges::find_if(jump.items(), [&](const Value& item) {
      return item.Is(Kind::kClosure) && item.integer() == first.integer();
    });
    const Value& next_call = again != jump.items().end() ? *again : iteration.closure();
    if (!HaveSameStructure(first, next_call)) {
      return writer.Refuse(Refusals::Kind::kOperand, "while", "a tuple in it changes its length");
    }
    const Values next = LeavesOf(next_call);
    if (!iteration.Revise(next, changes)) return std::move(iteration).Finish(jump, next, changes);
  }
  return Value(Kind::kRefused);
}

Value GoesTo(NetworkWriter& writer, const Value& jump, int64_t function) {
  return Value::Symbol(writer.Op("onnx.Equal",
                                 {writer.Materialize(jump.items()[0], "while"),
                                  writer.Materialize(Value::Integer(function), "while")},
                                 {}, DType::kBool));
}

}  // namespace opserve::mindir_import
