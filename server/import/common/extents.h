// The bytes of a tensor, where they lie in a model's files.
#pragma once

#include <absl/types/span.h>

#include "server/import/common/source.h"

namespace opserve::model_import {

// It lies within the file.
struct Extent {
  ByteSource file;
  int64_t offset, size;
};

// A file of external data. Refuses a location outside the model's folder.
absl::StatusOr<ByteSource> FindFile(const std::string& location, const Source& source);

// Checks the numbers that a model gives for its external data.
absl::StatusOr<Extent> ExtentOf(ByteSource file, std::string_view location, uint64_t offset,
                                uint64_t length);

// Whether `parts` together have the size of `type`, which has been validated.
absl::Status CheckElements(const TensorType& type, absl::Span<const Extent> parts);
// Checks that, and then reads them into a new tensor.
absl::StatusOr<Tensor> ReadElements(const TensorType& type, absl::Span<const Extent> parts,
                                    const Source& source);

}  // namespace opserve::model_import
