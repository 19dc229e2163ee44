#include "server/native/tensor_codec.h"

#include <algorithm>

#include "kernels/core/init.h"
#include "proto/wire/convert.h"

namespace opserve::rpc {
namespace {

constexpr int64_t kInlineBytesBySize = int64_t{4} << 20;
// The rest of a message is left for names and shapes.
constexpr int64_t kMaxInlineBytes = wire::kMaxMessageBytes - (int64_t{4} << 20);

absl::Status CheckFitsInReply(int64_t bytes) {
  if (bytes <= kMaxInlineBytes) return absl::OkStatus();
  return Error(
      Reason::kLimitExceeded,
      "the reply would hold {}, and the fixed limit is {}; keep the tensors resident and use "
      "DownloadTensor",
      FormatBytes(bytes), FormatBytes(kMaxInlineBytes));
}

absl::StatusOr<Tensor> FindResident(const Call& call, uint64_t id) {
  ASSIGN_OR_RETURN(const Session* session, call.session());
  return session->FindTensor(id);
}

absl::Status WriteResident(const Call& call, const Tensor& tensor, std::optional<uint64_t> id,
                           v1::Tensor& proto) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  ASSIGN_OR_RETURN(Session::Charge charge,
                   session->Reserve(tensor.type().byte_size(), tensor.device()));
  ASSIGN_OR_RETURN(id, session->AddTensor(tensor, std::move(charge), id));
  proto.set_id(*id);
  return absl::OkStatus();
}

// Whether an output stays on the server, if with it the reply would hold `total` bytes.
bool StaysResident(v1::Delivery delivery, int64_t total) {
  return delivery == v1::DELIVERY_RESIDENT ||
         (delivery == v1::DELIVERY_BY_SIZE && total > kInlineBytesBySize);
}

absl::Status CheckOutputsFit(const Call& call, const Plan& plan, v1::Delivery delivery) {
  // Smaller outputs cost too little to be worth a second look at the quota.
  constexpr int64_t kWorthChecking = 1 << 20;
  if (delivery == v1::DELIVERY_DISCARD) return absl::OkStatus();
  std::vector<Session::Charge> charges;
  int64_t inline_bytes = 0;
  for (const Operand& output : plan.outputs) {
    const int64_t bytes = output.layout.byte_size();
    if (!StaysResident(delivery, inline_bytes + bytes)) {
      inline_bytes += bytes;
      RETURN_IF_ERROR(CheckFitsInReply(inline_bytes));
    } else if (bytes >= kWorthChecking) {
      ASSIGN_OR_RETURN(Session * session, call.session());
      ASSIGN_OR_RETURN(charges.emplace_back(),
                       session->Reserve(bytes, *plan.storages[output.storage].device));
    }
  }
  return absl::OkStatus();
}

absl::Status ReserveInReply(const Call& call, int64_t tensor_bytes) {
  // With this, a reply that has made tensors resident is not dropped for the sake of their ids.
  constexpr int64_t kNamesAndShapes = 16 << 10;
  RETURN_IF_ERROR(CheckFitsInReply(tensor_bytes));
  return call.ExpectReply(tensor_bytes + kNamesAndShapes);
}

absl::Status CopyData(const Tensor& tensor, v1::Tensor& proto) {
  const int64_t bytes = tensor.type().byte_size();
  std::string& data = *proto.mutable_data();
  data.resize(bytes);
  return tensor.device().Download(tensor.data(), reinterpret_cast<std::byte*>(data.data()), bytes);
}

absl::Status WriteEach(const Call& call, std::span<const Tensor> outputs, v1::Delivery delivery,
                       std::span<const uint64_t> ids, TensorProtos& protos) {
  std::vector<std::pair<const Tensor*, v1::Tensor*>> inlined;
  int64_t inline_bytes = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    v1::Tensor& proto = *protos.Add();
    wire::SetType(outputs[i].type(), proto);
    if (delivery == v1::DELIVERY_DISCARD) continue;
    const int64_t total = inline_bytes + outputs[i].type().byte_size();
    if (StaysResident(delivery, total)) {
      const std::optional<uint64_t> id = ids.empty() ? std::nullopt : std::optional(ids[i]);
      RETURN_IF_ERROR(WriteResident(call, outputs[i], id, proto));
    } else {
      inlined.emplace_back(&outputs[i], &proto);
      inline_bytes = total;
    }
  }
  RETURN_IF_ERROR(ReserveInReply(call, inline_bytes));
  for (const auto& [tensor, proto] : inlined) RETURN_IF_ERROR(CopyData(*tensor, *proto));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> ReadTensor(const Call& call, const v1::Tensor& proto) {
  if (proto.has_id()) return FindResident(call, proto.id());
  ASSIGN_OR_RETURN(const TensorType type, wire::TypeOf(proto));
  if (proto.has_init()) {
    return Initialize(wire::FromProto(proto.init()), type, call.host(),
                      [&] { return call.request_context().Check(); });
  }
  if (std::ssize(proto.data()) != type.byte_size()) {
    return Error(Reason::kShapeMismatch, "{} needs {} bytes of data, got {}", type,
                 type.byte_size(), proto.data().size());
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, call.host()));
  std::ranges::copy(std::as_bytes(std::span(proto.data())), tensor.data());
  wire::NormalizeBools(tensor);
  return tensor;
}

absl::StatusOr<Tensor> ReadInput(const Call& call, const v1::Tensor& proto) {
  if (!proto.has_init()) return ReadTensor(call, proto);
  ASSIGN_OR_RETURN(const TensorType type, wire::TypeOf(proto));
  // What cannot be allocated is refused for that, which says more.
  if (type.byte_size() > call.host().limit_bytes()) return ReadTensor(call, proto);
  const Account account = call.sessions().quotas().AccountOf(call.request_context().client);
  ASSIGN_OR_RETURN(Hold hold, account.HoldMemory(type.byte_size(), call.host()));
  ASSIGN_OR_RETURN(const Tensor tensor, ReadTensor(call, proto));
  auto both = std::make_shared<std::pair<Hold, Tensor>>(std::move(hold), tensor);
  return Tensor(type, {std::move(both), tensor.buffer().get()});
}

absl::StatusOr<TensorType> ReadType(const Call& call, const v1::Tensor& proto) {
  if (!proto.has_id()) return wire::TypeOf(proto);
  ASSIGN_OR_RETURN(const Tensor tensor, FindResident(call, proto.id()));
  return tensor.type();
}

RunControl ControlFor(const Call& call, v1::Delivery delivery) {
  return {.request_context = call.request_context(), .admit = [&call, delivery](const Plan& plan) {
            return CheckOutputsFit(call, plan, delivery);
          }};
}

absl::Status WriteOutputs(const Call& call, std::span<const Tensor> outputs, v1::Delivery delivery,
                          std::span<const uint64_t> ids, TensorProtos& protos) {
  if (!v1::Delivery_IsValid(delivery)) {
    return Error(Reason::kInvalidRequest, "unknown delivery {}", fmt::underlying(delivery));
  }
  absl::Status status = WriteEach(call, outputs, delivery, ids, protos);
  if (status.ok()) return status;
  for (const v1::Tensor& proto : protos) {
    if (proto.has_id()) (*call.session())->DeleteTensors(std::array{proto.id()});
  }
  return status;
}

absl::Status WriteData(const Call& call, const Tensor& tensor, v1::Tensor& proto) {
  RETURN_IF_ERROR(ReserveInReply(call, tensor.type().byte_size()));
  wire::SetType(tensor.type(), proto);
  return CopyData(tensor, proto);
}

}  // namespace opserve::rpc
