#include "server/transport/grpc/raw_request.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message.h>
#include <grpcpp/impl/proto_utils.h>

#include "kernels/core/shape.h"
#include "proto/wire/convert.h"
#include "proto/wire/parsed_size.h"
#include "server/transport/grpc/inflater.h"

namespace opserve::rpc {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::MessageLite;

constexpr int64_t kMaxParsedBytes = wire::kMaxMessageBytes;

// Only the C buffer says so, and that is all that a ByteBuffer holds.
bool IsCompressed(const grpc::ByteBuffer& bytes) {
  static_assert(std::is_standard_layout_v<grpc::ByteBuffer> && sizeof bytes == sizeof(void*));
  const grpc_byte_buffer* buffer = *reinterpret_cast<grpc_byte_buffer* const*>(&bytes);
  return buffer->data.raw.compression != GRPC_COMPRESS_NONE;
}

absl::StatusOr<int64_t> Measure(io::ZeroCopyInputStream& plain, const MessageLite& message,
                                int64_t max_bytes) {
  io::LimitingInputStream limited(&plain, max_bytes + 1);
  const int64_t parsed = wire::EstimateParsedBytes(
      limited,
      *google::protobuf::DownCastMessage<google::protobuf::Message>(message).GetDescriptor());
  const void* rest = nullptr;
  for (int size = 0; limited.Next(&rest, &size);) continue;
  if (limited.ByteCount() > max_bytes) {
    return Error(Reason::kLimitExceeded,
                 "the request has, or inflates to, more than the limit of {}",
                 FormatBytes(max_bytes));
  }
  if (parsed > kMaxParsedBytes) {
    return Error(Reason::kLimitExceeded,
                 "the request's fields would take {} once parsed, over the fixed limit of {}",
                 FormatBytes(parsed), FormatBytes(kMaxParsedBytes));
  }
  return std::max(limited.ByteCount(), parsed);
}

// False unless the message is that one field, and it fits.
bool Divert(grpc::ByteBuffer& bytes, Diversion& diversion) {
  constexpr uint32_t kLengthDelimited = 2;
  grpc::ProtoBufferReader reader(&bytes);
  io::CodedInputStream input(&reader);
  int size = 0;
  if (input.ReadTag() != (diversion.field << 3 | kLengthDelimited) ||
      !input.ReadVarintSizeAsInt(&size) || size > std::ssize(diversion.room) ||
      std::cmp_not_equal(int64_t{input.CurrentPosition()} + size, bytes.Length()) ||
      !input.ReadRaw(diversion.room.data(), size)) {
    return false;
  }
  diversion.size = size;
  return true;
}

bool Parse(grpc::ByteBuffer& bytes, MessageLite& message) {
  if (!IsCompressed(bytes)) return grpc::Deserialize(&bytes, &message).ok();
  grpc::ByteBuffer taken;
  taken.Swap(&bytes);
  grpc::ProtoBufferReader reader(&taken);
  Inflater inflater(reader);
  io::CopyingInputStreamAdaptor inflated(&inflater);
  return message.ParseFromZeroCopyStream(&inflated) && inflater.is_whole();
}

}  // namespace

absl::StatusOr<int64_t> MeasureRequest(grpc::ByteBuffer& bytes, const MessageLite& message,
                                       int64_t max_bytes) {
  constexpr int64_t kWorthMeasuring = 4 << 10;
  const auto length = static_cast<int64_t>(bytes.Length());
  if (length < kWorthMeasuring && !IsCompressed(bytes)) return length;
  grpc::ProtoBufferReader reader(&bytes);
  if (!IsCompressed(bytes)) return Measure(reader, message, max_bytes);
  Inflater inflater(reader);
  io::CopyingInputStreamAdaptor inflated(&inflater);
  return Measure(inflated, message, max_bytes);
}

int64_t BytesForParsing(int64_t measure) {
  // Protobuf grows a longer string by doubling, so for a moment there are two.
  constexpr int64_t kReservedAtOnce = 50'000'000;
  return measure <= kReservedAtOnce ? measure : 2 * measure;
}

absl::Status ParseRequest(grpc::ByteBuffer& bytes, MessageLite& message, Diversion* diversion) {
  if (diversion != nullptr && !IsCompressed(bytes) && Divert(bytes, *diversion)) {
    bytes.Clear();
    message.Clear();
    return absl::OkStatus();
  }
  if (Parse(bytes, message)) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "the request is not a valid {}", message.GetTypeName());
}

}  // namespace opserve::rpc
