#pragma once

#include <grpcpp/generic/callback_generic_service.h>

namespace opserve::rpc {

// Refuses the methods that no service has. gRPC's own refusal has no message.
class UnknownMethods final : public grpc::CallbackGenericService {
 public:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;
};

}  // namespace opserve::rpc
