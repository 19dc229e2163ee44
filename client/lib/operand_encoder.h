// Puts the operands of one request into it.
#pragma once

#include <string>
#include <vector>

#include "client/lib/session.h"
#include "opserve/tensor.h"

namespace opserve::client::internal {

// Arrays that would make the request too large are uploaded first. The encoder owns those uploads,
// so it must live until the request is answered or is in the pipeline.
class OperandEncoder {
 public:
  explicit OperandEncoder(const CallScope& scope) : scope_(scope) {}

  // For an op in the pipeline, which may name tensors that earlier ops have yet to make.
  void EncodePipelined(const Operand& operand, v1::Tensor& proto);

  // For any other call. That could overtake the pipeline, so this waits for a pending tensor.
  void EncodeNamed(const std::string& name, const Operand& operand, v1::Tensor& proto);

 private:
  const CallScope& scope_;
  size_t inline_bytes_ = 0;
  std::vector<Tensor> uploads_;
};

}  // namespace opserve::client::internal
