// The network in the making, with the dtype of each value.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <utility>

#include "server/import/onnx/node.h"
#include "server/import/onnx/source.h"

namespace opserve::onnx_import {

// Whether there is an `onnx.` op of this name.
bool HasOp(std::string_view op);

// No method fails. What is unsupported goes to refusals(), and Finish reports the first other
// fault.
class NetworkWriter {
 public:
  // While it lives, the writer adds nodes to `subgraph`. Parameters still go to the network.
  class Redirect {
   public:
    Redirect(NetworkWriter& writer, Subgraph& subgraph)
        : writer_(writer), outer_(std::exchange(writer.subgraph_, &subgraph)) {}
    Redirect(const Redirect&) = delete;
    Redirect& operator=(const Redirect&) = delete;
    ~Redirect() { writer_.subgraph_ = outer_; }

   private:
    NetworkWriter& writer_;
    Subgraph* const outer_;
  };

  explicit NetworkWriter(const Source& source) : source_(source) {}

  Refusals& refusals() { return refusals_; }
  const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& status) { status_.Update(status); }

  // Takes `hint` as a name if it is free, and else one like it.
  std::string NewName(std::string_view hint);

  // Unset for what comes from something that was refused.
  std::optional<DType> DTypeOf(std::string_view name) const;
  void DeclareDType(const std::string& name, std::optional<DType> dtype);
  // As far as the model declares it, for its own values. Nothing checks it.
  void DeclareShape(const std::string& name, const Dims& shape);
  std::optional<Dims> DeclaredShape(std::string_view name) const;
  // Null unless the value is a parameter.
  const Tensor* FindParameter(std::string_view name) const;
  // The dtype of ONNX's number. Refuses one that we lack, naming its `user`.
  std::optional<DType> Require(int64_t element_type, std::string_view user);

  void AddInput(const std::string& name, TensorType type);
  void AddOutput(const std::string& name, std::optional<TensorType> type);
  void AddParameter(const std::string& name, const onnx::TensorProto& proto);
  void AddParameter(const std::string& name, const onnx::SparseTensorProto& proto);
  // Reads a tensor without adding it.
  std::optional<Tensor> Read(const onnx::TensorProto& proto, std::string_view user);

  // These return the name of a new parameter.
  std::string Constant(const onnx::TensorProto& proto);
  std::string Ints(std::span<const int64_t> values);
  std::string Ints(std::initializer_list<int64_t> values) { return Ints(std::span(values)); }
  std::string Reals(const TensorType& type, const std::vector<double>& values);

  // Adds the `onnx.` op of that name, with the node's attributes and `more`.
  void Add(OnnxNode node, Attrs more = {});
  // The same for one output, whose name it makes up and returns.
  std::string Op(std::string op, std::vector<std::string> inputs, Attrs attrs = {});
  // Adds an op with closed subgraphs, and with `attrs` in place of the node's attributes.
  void AddWithSubgraphs(OnnxNode node, Attrs attrs, std::vector<Subgraph> subgraphs);

  absl::StatusOr<NetworkSpec> Finish() &&;

 private:
  void AddParameter(const std::string& name, absl::StatusOr<Tensor> tensor);
  // Takes the node's operands, and names those that are left out.
  NodeSpec SpecOf(OnnxNode& node, Attrs attrs);
  void Append(NodeSpec spec);
  void Check(const std::string& op, const NodeSpec& spec);
  void InferDTypes(const std::string& op, const NodeSpec& spec);

  const Source& source_;
  NetworkSpec spec_;
  Subgraph* subgraph_ = nullptr;
  Refusals refusals_;
  absl::Status status_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<std::string, DType> dtypes_;
  absl::flat_hash_map<std::string, Dims> shapes_;
  absl::flat_hash_map<std::string, Tensor> parameters_;
  std::string left_out_;  // The parameter that stands for an input that is left out.
};

}  // namespace opserve::onnx_import
