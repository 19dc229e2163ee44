// ONNX's element types, and its tensors in every form of storage.
#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string>

#include "server/import/common/source.h"

namespace opserve::onnx_import {

// "float8e4m3fn", also for what is no dtype of ours.
std::string ElementTypeName(int64_t number);

// An integer of fewer than 8 bits. A file packs these, and a tensor has a byte for each.
struct NarrowInteger {
  DType holder;
  int bits;

  bool operator==(const NarrowInteger&) const = default;
};

std::optional<NarrowInteger> NarrowIntegerNumbered(int64_t number);

// 0 if its type is not valid.
int64_t ByteSizeOf(const onnx::TensorProto& proto);

absl::StatusOr<Tensor> ReadTensor(const onnx::TensorProto& proto,
                                  const model_import::Source& source);
// Gives it dense.
absl::StatusOr<Tensor> ReadTensor(const onnx::SparseTensorProto& proto,
                                  const model_import::Source& source);

}  // namespace opserve::onnx_import
