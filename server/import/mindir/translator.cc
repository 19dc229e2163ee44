#include "server/import/mindir/translator.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "server/import/mindir/control_flow.h"

namespace opserve::mindir_import {
namespace {

using Kind = Value::Kind;

// What follows an `if` that may return is a call within it, so real models nest deeply.
constexpr int kMaxCallDepth = 400;
constexpr int kMaxValueDepth = 32;

}  // namespace

Value Translator::Translate(Values inputs) {
  RefuseUnknownOps();
  return Call(Value::Closure(0, std::move(inputs)), {}, nullptr);
}

// Also those that a refusal keeps the translation from reaching.
void Translator::RefuseUnknownOps() {
  absl::flat_hash_set<const file::Primitive*> seen;
  for (const Function& function : program_.functions) {
    if (function.raise != nullptr) continue;
    for (const file::Node& node : function.graph->nodes()) {
      const file::Primitive* primitive = program_.PrimitiveOf(node);
      if (primitive == nullptr || !seen.insert(primitive).second) continue;
      if (!IsKnownOp(primitive->op()))
        writer_.Refuse(Refusals::Kind::kOp, Printable(primitive->op()));
    }
  }
}

Value Translator::Lookup(std::string_view name, const Scope& scope) {
  for (const Scope* names : {&scope, &std::as_const(globals_)}) {
    if (const auto found = names->find(name); found != names->end()) return found->second;
  }
  if (const auto found = program_.constants.find(name); found != program_.constants.end()) {
    return globals_[found->first] = writer_.Read(*found->second);
  }
  const auto function = program_.function_numbers.find(name);
  if (function != program_.function_numbers.end()) return Value::Closure(function->second, {});
  writer_.Fail(Error(Reason::kInvalidFile, "it is cut off or corrupt: nothing defines {:?}", name));
  return Value(Kind::kRefused);
}

const OpCall::Attributes& Translator::AttributesOf(const file::Primitive& primitive) {
  const auto [entry, is_new] = attributes_.try_emplace(&primitive);
  if (!is_new) return entry->second;
  for (const file::Attribute& attribute : primitive.attributes()) {
    entry->second.emplace(attribute.name(), writer_.Read(attribute));
  }
  return entry->second;
}

Value Translator::Descend(absl::FunctionRef<Value()> step) {
  if (depth_ == kMaxCallDepth) {
    writer_.Fail(Error(Reason::kLimitExceeded,
                       "its calls and branches nest deeper than the fixed limit of {}",
                       kMaxCallDepth));
  }
  if (!writer_.status().ok()) return Value(Kind::kRefused);
  ++depth_;
  const absl::Cleanup leave = [&] { --depth_; };
  return step();
}

Value Translator::Call(const Value& callee, const Values& arguments, const Loop* loop) {
  return Descend([&] {
    if (callee.Is(Kind::kChoice)) {
      const Values& items = callee.items();
      return AddIf(
          writer_, items[0], [&] { return Call(items[1], arguments, loop); },
          [&] { return Call(items[2], arguments, loop); });
    }
    const Value closure = Bind(callee, arguments, writer_);
    if (!closure.Is(Kind::kClosure) || !writer_.Charge(closure.expanded_bytes())) {
      return Value(Kind::kRefused);
    }
    return CallClosure(closure, loop);
  });
}

Value Translator::CallClosure(const Value& closure, const Loop* loop) {
  const int64_t function = closure.integer();
  const file::Graph& graph = *program_.functions[function].graph;
  if (graph.inputs_size() != std::ssize(closure.items())) {
    writer_.Fail(Error(Reason::kInvalidFile,
                       "it is corrupt: graph {:?} has {} inputs, but is called with {}",
                       graph.name(), graph.inputs_size(), closure.items().size()));
    return Value(Kind::kRefused);
  }
  if (loop != nullptr && (function == loop->header || !loop->members.contains(function))) {
    return Value(Kind::kJump, {Value::Integer(function), closure});
  }
  if (expanding_.contains(function)) return writer_.Refuse(Refusals::Kind::kOperand, "recursion");
  const Loop inner{function, CallersOf(function, loop)};
  if (!inner.members.contains(function)) return Expand(closure, loop);
  const Value exit =
      AddLoop(writer_, closure, [&](const Value& iteration) { return Expand(iteration, &inner); });
  return exit.Is(Kind::kJump) ? Dispatch(exit, 1, loop) : exit;
}

Value Translator::Dispatch(const Value& jump, size_t first, const Loop* loop) {
  const Value& closure = jump.items()[first];
  const auto call = [&] { return Call(closure, {}, loop); };
  if (first + 1 == jump.items().size()) return call();
  return AddIf(writer_, GoesTo(writer_, jump, closure.integer()), call,
               [&] { return Descend([&] { return Dispatch(jump, first + 1, loop); }); });
}

absl::flat_hash_set<int64_t> Translator::CallersOf(int64_t function, const Loop* outer) {
  constexpr int64_t kBytesPerCaller = 16;
  absl::flat_hash_set<int64_t> found;
  for (std::vector<int64_t> pending = {function}; !pending.empty();) {
    const std::vector<int64_t>& callers = program_.functions[pending.back()].callers;
    pending.pop_back();
    if (!writer_.Charge(kBytesPerCaller * std::ssize(callers))) break;
    for (const int64_t caller : callers) {
      if (outer != nullptr && (caller == outer->header || !outer->members.contains(caller)))
        continue;
      if (found.insert(caller).second) pending.push_back(caller);
    }
  }
  return found;
}

Value Translator::Expand(const Value& closure, const Loop* loop) {
  const Function& function = program_.functions[closure.integer()];
  const file::Graph& graph = *function.graph;
  if (function.raise != nullptr) return Raise(function);
  expanding_.insert(closure.integer());
  const absl::Cleanup leave = [&] { expanding_.erase(closure.integer()); };

  Scope scope;
  for (int i = 0; i < graph.inputs_size(); ++i) {
    const file::Port& input = graph.inputs(i);
    if (!writer_.Charge(static_cast<int64_t>(input.ByteSizeLong()))) return Value(Kind::kRefused);
    const Value& argument = scope[input.name()] = closure.items()[i];
    writer_.Declare(argument, input.type());
    if (!input.tensors().empty()) writer_.Declare(argument, input.tensors(0));
  }
  for (const file::Node& node : graph.nodes()) {
    writer_.Fail(writer_.source().may_go_on());
    const size_t bytes = IsConstant(node) ? sizeof node : node.ByteSizeLong();
    if (!writer_.Charge(static_cast<int64_t>(bytes))) return Value(Kind::kRefused);
    if (IsConstant(node)) continue;
    Value result = Evaluate(node, scope, &node == function.last ? loop : nullptr);
    if (result.Is(Kind::kRaised)) return result;
    if (result.depth() > kMaxValueDepth) {
      writer_.Fail(Error(Reason::kLimitExceeded,
                         "its tuples nest deeper than the fixed limit of {}", kMaxValueDepth));
    }
    writer_.Declare(result, ResultTypeOf(node));
    scope[node.outputs(0)] = std::move(result);
  }
  const std::string& output = graph.outputs(0).name();
  return writer_.Charge(std::ssize(output)) ? Lookup(output, scope) : Value(Kind::kRefused);
}

Value Translator::Evaluate(const file::Node& node, const Scope& scope, const Loop* loop) {
  Values arguments;
  for (const std::string& input : node.inputs()) {
    if (!writer_.Charge(arguments.emplace_back(Lookup(input, scope)).expanded_bytes())) {
      return Value(Kind::kRefused);
    }
  }
  const file::Primitive* primitive = program_.PrimitiveOf(node);
  if (primitive == nullptr) return Call(Lookup(CalleeOf(node), scope), arguments, loop);
  if (!writer_.Charge(static_cast<int64_t>(primitive->ByteSizeLong())))
    return Value(Kind::kRefused);
  return OpCall(primitive->op(), std::move(arguments), AttributesOf(*primitive), ResultTypeOf(node),
                writer_)
      .Apply();
}

// No op raises, so this is one that cannot work, and its output's name is what the error shows.
Value Translator::Raise(const Function& function) {
  constexpr size_t kLongestMessage = 200;
  std::string message;
  for (const file::Node& node : function.graph->nodes()) {
    if (!writer_.Charge(sizeof node * (1 + node.inputs_size()))) return Value(Kind::kRefused);
    for (const std::string& input : node.inputs()) {
      const auto constant = program_.constants.find(input);
      if (constant == program_.constants.end() || message.size() >= kLongestMessage) continue;
      const std::string_view text = constant->second->text();
      if (text.empty() || text == "None") continue;
      message += fmt::format(" {}", text.substr(0, kLongestMessage));
    }
  }
  const std::string name = writer_.NewName("the model raises an error:" + Printable(message));
  writer_.Add({"onnx.Reshape", {writer_.LeftOut(), writer_.Ints({1})}, {name}});
  return Value::Raised(name);
}

}  // namespace opserve::mindir_import
