#include "proto/wire/parsed_size.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace opserve::wire {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// 0 for what is not a varint, since that is no larger in memory than on the wire.
int VarintBytesInMemory(const FieldDescriptor& field) {
  switch (field.type()) {
    case FieldDescriptor::TYPE_INT64:
    case FieldDescriptor::TYPE_UINT64:
    case FieldDescriptor::TYPE_SINT64: return 8;
    case FieldDescriptor::TYPE_INT32:
    case FieldDescriptor::TYPE_UINT32:
    case FieldDescriptor::TYPE_SINT32:
    case FieldDescriptor::TYPE_ENUM: return 4;
    default: return 0;
  }
}

// Its functions say whether the message is well formed so far.
class Estimator {
 public:
  explicit Estimator(google::protobuf::io::ZeroCopyInputStream& wire) : in_(&wire) {}

  int64_t bytes() const { return bytes_; }

  bool AddFields(const Descriptor* type) {
    while (const uint32_t tag = in_.ReadTag()) {
      if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_END_GROUP) return true;
      const int number = Wire::GetTagFieldNumber(tag);
      if (!AddField(tag, type == nullptr ? nullptr : type->FindFieldByNumber(number))) return false;
    }
    return true;
  }

 private:
  bool AddField(uint32_t tag, const FieldDescriptor* field) {
    const Wire::WireType kind = Wire::GetTagWireType(tag);
    const bool is_number = kind != Wire::WIRETYPE_LENGTH_DELIMITED;
    bytes_ += is_number && field != nullptr ? kBytesPerPart / 4 : kBytesPerPart;
    if (kind == Wire::WIRETYPE_START_GROUP) return AddNested(nullptr);
    if (is_number || field == nullptr) return Wire::SkipField(&in_, tag);

    int length = 0;
    if (!in_.ReadVarintSizeAsInt(&length)) return false;
    const int varint_bytes = VarintBytesInMemory(*field);
    if (field->message_type() == nullptr && varint_bytes == 0) return in_.Skip(length);
    const CodedInputStream::Limit outer = in_.PushLimit(length);
    for (uint64_t ignored = 0; varint_bytes > 0 && in_.ReadVarint64(&ignored);) {
      bytes_ += varint_bytes;
    }
    const bool is_whole = varint_bytes > 0 || AddNested(field->message_type());
    in_.PopLimit(outer);
    return is_whole;
  }

  bool AddNested(const Descriptor* type) {
    const bool is_whole = in_.IncrementRecursionDepth() && AddFields(type);
    in_.DecrementRecursionDepth();
    return is_whole;
  }

  CodedInputStream in_;
  int64_t bytes_ = 0;
};

}  // namespace

int64_t EstimateParsedBytes(google::protobuf::io::ZeroCopyInputStream& wire,
                            const Descriptor& type) {
  Estimator estimator(wire);
  estimator.AddFields(&type);
  return estimator.bytes();
}

}  // namespace opserve::wire
