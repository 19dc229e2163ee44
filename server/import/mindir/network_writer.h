// Puts MindIR's constants and values into the network in the making.
#pragma once

#include "server/import/common/network_writer.h"
#include "server/import/mindir/model_file.h"
#include "server/import/mindir/value.h"

namespace opserve::mindir_import {

using model_import::Printable;
using model_import::Refusals;

// A `user` names, in a refusal, what the value belongs to.
class NetworkWriter : public model_import::NetworkWriter {
 public:
  using model_import::NetworkWriter::NetworkWriter;

  // Calls are expanded, so a small file could otherwise take any time and memory. Fails the import
  // once all that is charged passes a limit, and then returns false.
  bool Charge(int64_t bytes);
  // Returns the value of what is refused.
  Value Refuse(Refusals::Kind kind, std::string_view what, std::string_view note = {});

  // Refuses an element type that we lack. Unset too if the file is at fault.
  std::optional<TensorType> TypeOf(const file::Tensor& tensor, std::string_view user);
  // Reads a constant. A tensor becomes a parameter.
  Value Read(const file::Attribute& constant);

  // These take the type that the file declares for a value. Nothing checks that it is true.
  void Declare(const Value& value, const file::Attribute& type);
  void Declare(const Value& value, const file::Tensor& type, bool is_scalar = false);
  // Stands for a result that was refused, so that what reads it is still checked.
  Value Placeholder(const file::Attribute& type);

  // The name of a tensor with this value, in `dtype` if that is given. A tuple of numbers gives a
  // vector.
  std::string Materialize(const Value& value, std::string_view user,
                          std::optional<DType> dtype = std::nullopt);
  // Of the tensor that Materialize would give by default.
  std::optional<DType> NaturalDType(const Value& value) const;
  // Python's numbers in place of each small constant tensor.
  Value Literal(const Value& value) const;

  // Adds a node, and returns the name of its one output. Its dtype is by default the first input's.
  std::string Op(std::string_view op, std::vector<std::string> inputs, Attrs attrs = {},
                 std::optional<DType> dtype = std::nullopt);
  void Add(NodeSpec node);

 private:
  Value ReadTensor(const file::Tensor& tensor);
  std::string Number(const Value& number, DType dtype);

  int64_t charged_bytes_ = 0;
};

// Removes the nodes that neither `outputs` nor a branch or a loop depends on, and optional outputs
// that nothing reads. Nodes come after those that they read from. Returns the names that are read.
absl::flat_hash_set<std::string> Prune(std::vector<NodeSpec>& nodes,
                                       std::span<const std::string> outputs);

}  // namespace opserve::mindir_import
