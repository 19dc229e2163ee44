// Adds ONNX's tensors and nodes to the network in the making.
#pragma once

#include "server/import/common/network_writer.h"
#include "server/import/onnx/node.h"
#include "server/import/onnx/tensors.h"

namespace opserve::onnx_import {

using model_import::Source;

// Whether there is an `onnx.` op of this name.
bool HasOp(std::string_view op);

class NetworkWriter : public model_import::NetworkWriter {
 public:
  using model_import::NetworkWriter::AddParameter;
  using model_import::NetworkWriter::NetworkWriter;

  // The dtype of ONNX's number. Refuses one that we lack, naming its `user`.
  std::optional<DType> Require(int64_t element_type, std::string_view user);

  // Unset unless the value's dtype only holds a narrower integer.
  std::optional<NarrowInteger> NarrowTypeOf(std::string_view name) const;
  void DeclareNarrow(const std::string& name, std::optional<NarrowInteger> type);

  void AddParameter(const std::string& name, const onnx::TensorProto& proto);
  void AddParameter(const std::string& name, const onnx::SparseTensorProto& proto);
  // Reads a tensor without adding it.
  std::optional<Tensor> Read(const onnx::TensorProto& proto, std::string_view user);

  // Returns the name of a new parameter.
  std::string Constant(const onnx::TensorProto& proto);

  // Adds the `onnx.` op of that name, with the node's attributes and `more`.
  void Add(OnnxNode node, Attrs more = {});
  // The same for one output, whose name it makes up and returns.
  std::string Op(std::string op, std::vector<std::string> inputs, Attrs attrs = {});
  // Adds an op with closed subgraphs, and with `attrs` in place of the node's attributes.
  void AddWithSubgraphs(OnnxNode node, Attrs attrs, std::vector<Subgraph> subgraphs);

 private:
  // Takes the node's operands, and names those that are left out.
  NodeSpec SpecOf(OnnxNode& node, Attrs attrs);
  void InferDTypes(const std::string& op, const NodeSpec& spec);
  // Whether a parameter may have this type. If not, it is refused.
  bool AdmitParameter(const std::string& name, int64_t element_type);
  void RefuseNarrowOperands(const OnnxNode& node, const Subgraph& subgraph);

  absl::flat_hash_map<std::string, NarrowInteger> narrow_types_;
};

}  // namespace opserve::onnx_import
