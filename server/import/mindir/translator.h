// Runs a model's functions on values that stand for tensors, and so writes the network. A call is
// expanded in its place. Functions that call each other last, as those of a `while` do, become a
// loop.
#pragma once

#include "server/import/mindir/op_call.h"
#include "server/import/mindir/program.h"

namespace opserve::mindir_import {

class Translator {
 public:
  // Names point into the model.
  using Scope = absl::flat_hash_map<std::string_view, Value>;

  Translator(const Program& program, Scope parameters, NetworkWriter& writer)
      : program_(program), globals_(std::move(parameters)), writer_(writer) {}

  // Gives the result of the model's graph.
  Value Translate(Values inputs);

 private:
  struct Loop {
    int64_t header;                        // The function that begins each iteration.
    absl::flat_hash_set<int64_t> members;  // Those that lead back to it.
  };

  void RefuseUnknownOps();
  Value Lookup(std::string_view name, const Scope& scope);
  const OpCall::Attributes& AttributesOf(const file::Primitive& primitive);

  // `loop` is the innermost one if the call is the last thing that its iteration does, or else
  // null.
  Value Call(const Value& callee, const Values& arguments, const Loop* loop);
  Value CallClosure(const Value& closure, const Loop* loop);
  // Makes the call that `jump` stands for, which is among its items from `first` on.
  Value Dispatch(const Value& jump, size_t first, const Loop* loop);
  // Those within `outer` that call `function`, however indirectly, short of a new iteration.
  absl::flat_hash_set<int64_t> CallersOf(int64_t function, const Loop* outer);
  Value Expand(const Value& closure, const Loop* loop);
  Value Evaluate(const file::Node& node, const Scope& scope, const Loop* loop);
  Value Raise(const Function& function);
  // Counts a level of recursion around `step`.
  Value Descend(absl::FunctionRef<Value()> step);

  const Program& program_;
  Scope globals_;
  NetworkWriter& writer_;
  absl::flat_hash_map<const file::Primitive*, OpCall::Attributes> attributes_;
  absl::flat_hash_set<int64_t> expanding_;
  int depth_ = 0;
};

}  // namespace opserve::mindir_import
