// Walks a model's nodes, and those of their subgraphs and of the functions that they call.
#pragma once

#include <tuple>

#include "server/import/onnx/containers.h"
#include "server/import/onnx/graph.h"

namespace opserve::onnx_import {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// The indices of `nodes`, each after those that it or its subgraphs read from. Fails as
// ExecutionOrder does.
absl::StatusOr<std::vector<size_t>> Sort(const std::vector<std::string>& given,
                                         const NodeProtos& nodes,
                                         const std::vector<std::string>& outputs);

class Translator {
 public:
  Translator(const onnx::ModelProto& model, const Source& source, NetworkWriter& writer);

  // Adds the nodes of the model's graph, whose values all have `names`.
  absl::Status TranslateGraph(std::span<const size_t> order, Names names);

 private:
  using Opsets = std::map<std::string, int64_t, std::less<>>;  // By domain.
  struct Scope;
  using Homes = std::map<std::string, Scope*, std::less<>>;

  // The graph, or one call of a function. A subgraph shares the scope of its node, in which its
  // own names shadow the others while it is translated.
  struct Scope {
    Names names;
    Opsets opsets;
    Attributes arguments;
    // For each argument, the scope in which it was written. A graph reads the names there.
    Homes homes;
    std::string function;
    // The function op of ONNX's that this is part of, if any. Its author wrote only that name.
    std::string function_op;
    int depth = 0;
  };

  // What an op's name stands for. It is unsupported if all are unset.
  struct Meaning {
    const onnx::OpSchema* schema = nullptr;
    const onnx::FunctionProto* function = nullptr;
    bool is_ours = false;
  };

  Meaning Resolve(const onnx::NodeProto& proto, const Scope& scope);
  void RefuseWithin(const onnx::NodeProto& proto, const Scope& scope);
  absl::StatusOr<OnnxNode> Bind(const onnx::NodeProto& proto, Scope& scope);
  absl::Status Charge(int64_t bytes);
  absl::Status Translate(const onnx::NodeProto& proto, Scope& scope);
  // Where each of the node's attributes was written, by its name.
  static Homes HomesOf(const onnx::NodeProto& proto, Scope& scope);
  absl::Status TranslateControlFlow(const onnx::NodeProto& proto, const OnnxNode& node, int version,
                                    Scope& scope);
  absl::StatusOr<NameList> TranslateSubgraph(const onnx::AttributeProto& attribute,
                                             std::span<const std::string> inputs, Scope& scope);
  absl::Status ExpandOp(const onnx::OpSchema& schema, const OnnxNode& node, const Scope& caller);
  absl::Status Expand(const onnx::FunctionProto& function, const OnnxNode& call, Scope scope);

  const onnx::ModelProto& model_;
  const Source& source_;
  NetworkWriter& writer_;
  Containers containers_;
  // By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>,
           const onnx::FunctionProto*>
      functions_;
  int64_t node_count_ = 0, node_bytes_ = 0;
  int subgraph_depth_ = 0;
};

}  // namespace opserve::onnx_import
