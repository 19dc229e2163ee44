#include "client/lib/operand_encoder.h"

#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/transfer.h"
#include "proto/wire/convert.h"

namespace opserve::client::internal {
namespace {

constexpr size_t kMaxInlineBytesPerRequest = wire::kMaxMessageBytes / 8;

}  // namespace

void OperandEncoder::EncodePipelined(const Operand& operand, v1::Tensor& proto) {
  if (const auto* tensor = std::get_if<Tensor>(&operand)) {
    const TensorState& state = Access::StateOf(*tensor);
    if (state.session != scope_.session) {
      Throw(Reason::kInvalidRequest, "a tensor belongs to another client; download it first");
    }
    proto.set_id(state.id);
  } else if (const auto* init = std::get_if<Init>(&operand)) {
    Encode(*init, proto);
  } else {
    const auto& array = std::get<Array>(operand);
    const size_t bytes = array.bytes().size();
    if (bytes <= kMaxInlineBytes && inline_bytes_ + bytes <= kMaxInlineBytesPerRequest) {
      inline_bytes_ += bytes;
      Encode(array, proto);
    } else {
      uploads_.push_back(Adopt(scope_, CreateResident(scope_, array)));
      proto.set_id(Access::StateOf(uploads_.back()).id);
    }
  }
}

void OperandEncoder::EncodeNamed(const std::string& name, const Operand& operand,
                                 v1::Tensor& proto) {
  proto.set_name(Utf8(name));
  EncodePipelined(operand, proto);
  if (const auto* tensor = std::get_if<Tensor>(&operand)) {
    RequireUnmapped(*tensor, "be given to a network");
    RequireUnwatched(*tensor, "be given to a network");
    Access::StateOf(*tensor).Await(scope_.deadline);
  }
}

}  // namespace opserve::client::internal
