#include "proto/wire/status.h"

namespace opserve::wire {
namespace {

constexpr std::string_view kErrorInfoType = "type.googleapis.com/google.rpc.ErrorInfo";

// Errors quote what callers sent, and travel in trailers, which gRPC drops above 8 KiB. A message
// goes there twice, once percent-encoded.
constexpr size_t kMaxMessageBytes = 1200;
constexpr size_t kMaxDetailBytes = 200;

// Cuts the middle out, since the cause comes last, and only between UTF-8 characters.
std::string Shorten(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  const auto character_start = [&](size_t at) {
    while (at > 0 && (static_cast<unsigned char>(text[at]) & 0xc0) == 0x80) --at;
    return at;
  };
  return fmt::format("{} ... {}", text.substr(0, character_start(limit / 2)),
                     text.substr(character_start(text.size() - limit / 2)));
}

}  // namespace

v1::Status ToProto(const absl::Status& status) {
  v1::ErrorInfo info;
  info.set_domain("opserve");
  for (const auto& [key, value] : Details(status)) {
    if (key == "reason") {
      info.set_reason(value);
    } else {
      (*info.mutable_metadata())[key] = Shorten(value, kMaxDetailBytes);
    }
  }
  v1::Status proto;
  proto.set_code(status.raw_code());
  proto.set_message(Shorten(status.message(), kMaxMessageBytes));
  google::protobuf::Any& detail = *proto.add_details();
  detail.set_type_url(kErrorInfoType);
  detail.set_value(info.SerializeAsString());
  return proto;
}

absl::Status FromProto(const v1::Status& status) {
  absl::Status result(static_cast<absl::StatusCode>(status.code()), status.message());
  for (const google::protobuf::Any& detail : status.details()) {
    v1::ErrorInfo info;
    if (detail.type_url() != kErrorInfoType || !info.ParseFromString(detail.value())) continue;
    result = WithDetail(result, "reason", info.reason());
    for (const auto& [key, value] : info.metadata()) result = WithDetail(result, key, value);
  }
  return result;
}

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  const v1::Status proto = ToProto(status);
  return {static_cast<grpc::StatusCode>(proto.code()), proto.message(), proto.SerializeAsString()};
}

absl::Status FromGrpc(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  v1::Status proto;
  if (!proto.ParseFromString(status.error_details())) proto.Clear();
  proto.set_code(status.error_code());
  proto.set_message(status.error_message());
  return FromProto(proto);
}

}  // namespace opserve::wire
