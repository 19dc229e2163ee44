#include "server/transport/grpc/unknown_methods.h"

#include "kernels/core/status.h"
#include "proto/wire/status.h"

namespace opserve::rpc {
namespace {

// Clients drop trailers of over 8 KiB.
constexpr size_t kMaxNameBytes = 256;

class UnknownMethodReactor final : public grpc::ServerGenericBidiReactor {
 public:
  explicit UnknownMethodReactor(const absl::Status& status) { Finish(wire::ToGrpc(status)); }
  void OnDone() override { delete this; }
};

}  // namespace

grpc::ServerGenericBidiReactor* UnknownMethods::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  return new UnknownMethodReactor(Error(Reason::kUnsupported, "the server has no gRPC method {:?}",
                                        context->method().substr(0, kMaxNameBytes)));
}

}  // namespace opserve::rpc
