// A model's sequences and optionals, and ONNX's ops on them. Their names never reach the network.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "server/import/onnx/sequence.h"

namespace opserve::onnx_import {

// Whether Containers::Add takes this op of the default domain.
bool IsContainerOp(std::string_view op);

// Any value of a model.
struct ModelValue {
  std::string tensor;  // Unless it is a sequence. An empty optional has a placeholder for either.
  std::optional<Sequence> sequence;
  std::string has_element;  // A bool scalar, if it is an optional.
};

// How a value enters or leaves a subgraph, as tensors.
struct Form {
  bool is_sequence = false, is_optional = false;
  std::optional<DType> dtype;
  size_t listed = 0;  // The length of a sequence that stays a list. Otherwise it is packed.
};

class Containers {
 public:
  explicit Containers(NetworkWriter& writer) : writer_(writer), steps_(writer) {}

  Steps& steps() { return steps_; }

  ModelValue Find(const std::string& name) const;
  void Define(const std::string& name, ModelValue value);

  // `node` has been checked against its op.
  void Add(OnnxNode node);
  // Refuses a node with one of these among `names`, which must be tensors.
  bool CheckTensors(std::string_view op, std::span<const std::string> names);
  // Makes a tensor of an output of the model, or refuses it.
  void AddOutput(const std::string& name);

  // The value itself, or what an optional holds. If that is nothing, the run fails.
  ModelValue ElementOf(const std::string& name);
  // Refuses what is no sequence.
  std::optional<Sequence> SequenceOf(std::string_view op, const std::string& name);

  Form FormOf(const std::string& name) const;
  // Appends the value's tensors to `tensors`. Refuses a value that cannot take the form.
  void Flatten(std::string_view op, const std::string& name, const Form& form, NameList& tensors);
  // Defines `name` by new tensors, which it appends to `tensors` for the caller to define.
  void Unflatten(const std::string& name, const Form& form, NameList& tensors);

 private:
  void Refuse(std::string_view op, std::string_view note);
  bool CheckElements(std::string_view op, std::span<const std::string> names,
                     std::optional<DType> dtype);
  bool CheckPosition(const OnnxNode& node, size_t index);
  void AddOptional(const OnnxNode& node);
  void AddNewSequence(const OnnxNode& node);
  void AddOnSequence(const OnnxNode& node, const Sequence& sequence);

  NetworkWriter& writer_;
  Steps steps_;
  absl::flat_hash_map<std::string, ModelValue> values_;  // Those that are no plain tensors.
};

}  // namespace opserve::onnx_import
