// Parses a .mindir file, and finds the bytes of its tensors.
#pragma once

#include "proto/mindspore/mindir.pb.h"
#include "server/import/common/extents.h"
#include "server/import/common/message_reader.h"

namespace opserve::mindir_import {

namespace file = mindspore_files;
using model_import::Source;

// Fails on a file of either kind that is empty, a Git LFS pointer or encrypted.
absl::Status CheckIsPlain(const ByteSource& file);

// Large tensors stay in the file, as external data with no location.
absl::Status ParseModel(const Source& source, model_import::MemoryForecast& forecast,
                        file::Model& model);

// For an element type. The name is also for one that is no dtype of ours.
std::optional<DType> DTypeNumbered(int64_t number);
std::string ElementTypeName(int64_t number);

inline bool HasElements(const file::Tensor& tensor) {
  return tensor.has_elements() || tensor.has_external_data();
}
// The result must not outlive `tensor`.
absl::StatusOr<model_import::Extent> ElementsOf(const file::Tensor& tensor, const Source& source);

}  // namespace opserve::mindir_import
