#include "server/import/common/message_reader.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <climits>

#include "proto/wire/parsed_size.h"

namespace opserve::model_import {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::internal::WireFormatLite;

// A shorter field is parsed along with its neighbours.
constexpr int kLongFieldBytes = 16 << 10;
// Messages that lie deeper are left to protobuf, which limits its own recursion.
constexpr int kMaxDepth = 64;

class RangeStream final : private io::CopyingInputStream {
 public:
  RangeStream(const ByteSource& file, Range range) : file_(file), rest_(range) {}

  io::ZeroCopyInputStream& bytes() { return adaptor_; }
  // Why the input gave out.
  absl::Status failure(const absl::Status& corrupt) const {
    return status_.ok() ? corrupt : status_;
  }
  const absl::Status& status() const { return status_; }

 private:
  int Read(void* buffer, int size) override {
    const int64_t offset = rest_.begin;
    size = Skip(size);
    status_.Update(
        file_.Read(offset, {static_cast<std::byte*>(buffer), static_cast<size_t>(size)}));
    return status_.ok() ? size : -1;
  }

  int Skip(int count) override {
    count = std::min(count, rest_.size());
    rest_.begin += count;
    return count;
  }

  const ByteSource& file_;
  Range rest_;
  absl::Status status_;
  io::CopyingInputStreamAdaptor adaptor_{this};
};

}  // namespace

absl::Status MemoryForecast::Add(int64_t bytes, int64_t passing_bytes) {
  constexpr int64_t kMost = INT64_MAX / 4;
  bytes_ = std::min(bytes_ + std::min(bytes, kMost), kMost);
  return source_.expect(bytes_ + passing_bytes);
}

absl::Status MessageReader::Parse(Range range, Message& message, int depth) {
  RETURN_IF_ERROR(source_.may_go_on());
  if (depth == kMaxDepth) return Merge(range, message);
  std::vector<std::pair<int, Range>> payloads;
  RangeStream stream(file_, range);
  io::CodedInputStream input(&stream.bytes());
  const auto position = [&] { return range.begin + input.CurrentPosition(); };
  int64_t unparsed = range.begin;
  for (int64_t start = unparsed; start < range.end; start = position()) {
    const uint32_t tag = input.ReadTag();
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&input, tag)) return stream.failure(format_.corrupt);
      continue;
    }
    int length = 0;
    if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) {
      return stream.failure(format_.corrupt);
    }
    if (length < kLongFieldBytes) continue;
    const int number = WireFormatLite::GetTagFieldNumber(tag);
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByNumber(number);
    if (field == nullptr || std::ranges::count(format_.fields, field->full_name()) == 0) continue;
    RETURN_IF_ERROR(Merge({std::exchange(unparsed, position()), start}, message));
    const Range contents{unparsed - length, unparsed};
    if (field->message_type() == nullptr) {
      payloads.emplace_back(number, contents);
      continue;
    }
    const google::protobuf::Reflection& reflection = *message.GetReflection();
    RETURN_IF_ERROR(Parse(contents,
                          field->is_repeated() ? *reflection.AddMessage(&message, field)
                                               : *reflection.MutableMessage(&message, field),
                          depth + 1));
  }
  RETURN_IF_ERROR(Merge({unparsed, range.end}, message));
  if (payloads.empty() ||
      (payloads.size() == 1 && format_.point_at(payloads[0].first, payloads[0].second, message))) {
    return absl::OkStatus();
  }
  message.Clear();
  return Merge(range, message);
}

absl::Status MessageReader::Merge(Range range, Message& message) {
  if (range.size() == 0) return absl::OkStatus();
  const int64_t parts =
      wire::EstimateParsedBytes(RangeStream(file_, range).bytes(), *message.GetDescriptor());
  // The bytes may become a string and then a tensor. A list is copied as it grows.
  RETURN_IF_ERROR(forecast_.Add(parts + int64_t{2} * range.size(), 2 * parts));
  RangeStream stream(file_, range);
  io::CodedInputStream input(&stream.bytes());
  const bool is_parsed = message.MergeFromCodedStream(&input) && input.ConsumedEntireMessage();
  return is_parsed ? stream.status() : stream.failure(format_.corrupt);
}

absl::Status CheckHasContents(const ByteSource& file) {
  constexpr std::string_view kPointerStart = "version https://git-lfs";
  ASSIGN_OR_RETURN(const std::string start, file.ReadString(0, kPointerStart.size()));
  if (start.empty()) return Error(Reason::kInvalidFile, "it is empty");
  if (start == kPointerStart) {
    return Error(Reason::kInvalidFile, "it is a Git LFS pointer; `git lfs pull` gets the model");
  }
  return absl::OkStatus();
}

}  // namespace opserve::model_import
