// The network in the making, with the dtype of each value.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <utility>

#include "kernels/core/network_spec.h"
#include "server/import/common/refusals.h"
#include "server/import/common/source.h"

namespace opserve::model_import {

// No method fails. What is unsupported goes to refusals(), and Finish reports the first other
// fault.
class NetworkWriter {
 public:
  // While it lives, the writer adds nodes to `subgraph`. Parameters still go to the network.
  class Redirect {
   public:
    Redirect(NetworkWriter& writer, Subgraph& subgraph) : Redirect(writer, &subgraph) {}
    // Null is the network itself.
    Redirect(NetworkWriter& writer, Subgraph* subgraph)
        : writer_(writer), outer_(std::exchange(writer.subgraph_, subgraph)) {}
    Redirect(const Redirect&) = delete;
    Redirect& operator=(const Redirect&) = delete;
    ~Redirect() { writer_.subgraph_ = outer_; }

   private:
    NetworkWriter& writer_;
    Subgraph* const outer_;
  };

  explicit NetworkWriter(const Source& source) : source_(source) {}

  const Source& source() const { return source_; }
  // Where nodes go now, as Redirect takes it.
  Subgraph* subgraph() const { return subgraph_; }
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

  void AddInput(const std::string& name, TensorType type);
  void AddOutput(const std::string& name, std::optional<TensorType> type);
  void AddParameter(const std::string& name, absl::StatusOr<Tensor> tensor);

  // These return the name of a new parameter.
  std::string Ints(std::span<const int64_t> values);
  std::string Ints(std::initializer_list<int64_t> values) { return Ints(std::span(values)); }
  std::string Reals(const TensorType& type, const std::vector<double>& values);
  // The parameter that stands for an input of an `onnx.` op that is left out.
  const std::string& LeftOut();

  // Refuses the attributes and dtypes that the node's op, which exists, does not take. `op` is what
  // the model calls it.
  void Check(const std::string& op, const NodeSpec& spec);
  void Append(NodeSpec spec);

  absl::StatusOr<NetworkSpec> Finish() &&;

 private:
  const Source& source_;
  NetworkSpec spec_;
  Subgraph* subgraph_ = nullptr;
  Refusals refusals_;
  absl::Status status_;
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<std::string, DType> dtypes_;
  absl::flat_hash_map<std::string, Dims> shapes_;
  absl::flat_hash_map<std::string, Tensor> parameters_;
  std::string left_out_;
};

// Adds to the inputs of a node's subgraphs all that any of them reads but does not define, and
// returns that. No name in the network is defined twice, so a captured value keeps its name.
std::vector<std::string> Capture(std::span<Subgraph> subgraphs);

}  // namespace opserve::model_import
