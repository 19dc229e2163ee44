// Writes the several nodes that stand for one node of control flow, or on a sequence.
#pragma once

#include <map>

#include "server/import/onnx/network_writer.h"

namespace opserve::onnx_import {

using NameList = std::vector<std::string>;

// One node on a long sequence takes many steps, so their total is limited. Past the limit the
// writer has failed, and no more are added.
class Steps {
 public:
  explicit Steps(NetworkWriter& writer) : writer_(writer) {}

  NetworkWriter& writer() const { return writer_; }

  // Later steps are named after this value of the model, by which an error can be traced.
  void NameAfter(std::string name) { subject_ = std::move(name); }
  std::string NewName(std::string_view step);

  // Returns whether the total is still within the limit.
  bool Charge(std::span<const std::string> names);

  void Add(OnnxNode node, Attrs attrs = {});
  // The same for one output, whose name it makes up and returns.
  std::string Op(std::string op, NameList inputs, Attrs attrs = {});
  // Fails the run unless the bool `condition` holds. The error names a value "…/requires `what`".
  void Require(const std::string& condition, std::string_view what);

  // These return the name of a parameter.
  std::string Filled(const TensorType& type, int64_t value);
  std::string Int(int64_t value) { return Filled({DType::kInt64}, value); }
  std::string IntVector(int64_t value) { return Filled({DType::kInt64, {1}}, value); }
  std::string Bool(bool value) { return Filled({DType::kBool}, value ? 1 : 0); }

  std::string AsInt64(const std::string& value);
  std::string Reshape(const std::string& value, const std::string& shape);
  // The int64 vector 0, 1, ..., count - 1.
  std::string Arange(const std::string& count) { return Op("Range", {Int(0), count, Int(1)}); }

  static Attrs Axis(int64_t axis) { return {{"axis", {static_cast<double>(axis)}}}; }

 private:
  NetworkWriter& writer_;
  std::string subject_;
  std::map<std::string, std::string> constants_;
  int64_t bytes_ = 0;
};

}  // namespace opserve::onnx_import
