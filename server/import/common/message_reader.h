// Parses a file of protobuf, but leaves its weights there, so that each is read once and to its
// place.
#pragma once

#include <google/protobuf/message.h>

#include <span>

#include "server/import/common/source.h"

namespace opserve::model_import {

// Tells Source::expect the running total. All is added before the first tensor is allocated.
class MemoryForecast {
 public:
  explicit MemoryForecast(const Source& source) : source_(source) {}

  // `passing_bytes` are free again by the next call.
  absl::Status Add(int64_t bytes, int64_t passing_bytes = 0);

 private:
  const Source& source_;
  int64_t bytes_ = 0;
};

// Of under 2 GiB.
struct Range {
  int64_t begin, end;

  int size() const { return static_cast<int>(end - begin); }
};

struct MessageFormat {
  // The full names of the fields that hold a tensor's bytes, and of those that lead to them.
  std::span<const std::string_view> fields;
  // Notes in `tensor`, whose other fields are parsed, where the bytes of `field` lie. If it returns
  // false, they are parsed after all.
  bool (*point_at)(int field, Range payload, google::protobuf::Message& tensor);
  absl::Status corrupt;
};

class MessageReader {
 public:
  MessageReader(const ByteSource& file, const MessageFormat& format, const Source& source,
                MemoryForecast& forecast)
      : file_(file), format_(format), source_(source), forecast_(forecast) {}

  // The forecast gains what is parsed, but not what is left in the file.
  absl::Status Parse(Range range, google::protobuf::Message& message, int depth = 0);

 private:
  absl::Status Merge(Range range, google::protobuf::Message& message);

  const ByteSource& file_;
  const MessageFormat& format_;
  const Source& source_;
  MemoryForecast& forecast_;
};

// Fails on an empty file, and on a Git LFS pointer.
absl::Status CheckHasContents(const ByteSource& file);

}  // namespace opserve::model_import
