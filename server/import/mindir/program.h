// An index of a model's functions, primitives and constants.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "server/import/mindir/model_file.h"

namespace opserve::mindir_import {

struct Function {
  const file::Graph* graph;
  // The functions that name it.
  std::vector<int64_t> callers;
  // The node whose result it returns, if there is one.
  const file::Node* last = nullptr;
  // If it has a `raise`, that is all it does.
  const file::Node* raise = nullptr;
};

// It points into the model.
struct Program {
  // Fails unless every graph and node has one output, and every node a callee.
  static absl::StatusOr<Program> Of(const file::Model& model);

  // Null unless the node calls a primitive.
  const file::Primitive* PrimitiveOf(const file::Node& node) const;

  // The first is the model's graph.
  std::vector<Function> functions;
  absl::flat_hash_map<std::string_view, int64_t> function_numbers;
  absl::flat_hash_map<std::string_view, const file::Primitive*> primitives;
  absl::flat_hash_map<std::string_view, const file::Attribute*> constants;
};

inline bool IsConstant(const file::Node& node) { return node.callee() == "Constant"; }
// For any other node.
std::string_view CalleeOf(const file::Node& node);
// As the file declares it. It is empty if the file does not.
const file::Attribute& ResultTypeOf(const file::Node& node);

}  // namespace opserve::mindir_import
