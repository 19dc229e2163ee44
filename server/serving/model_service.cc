#include "server/serving/model_service.h"

#include <grpcpp/server_context.h>

#include "proto/opserve/models/v1/models.grpc.pb.h"
#include "proto/wire/status.h"
#include "server/rpc/interruption.h"
#include "server/serving/errors.h"
#include "server/serving/registry.h"

namespace opserve::serving {
namespace {

namespace api = models::v1;

void Describe(const ModelState& state, api::Model& model) {
  model.set_name(state.name);
  model.mutable_versions()->Assign(state.versions.begin(), state.versions.end());
  model.set_state(state.state);
  model.set_reason(state.reason);
}

class ModelService final : public api::ModelService::Service {
 public:
  ModelService(Registry& registry, SessionTable& sessions)
      : registry_(registry), sessions_(sessions) {}

#define UNARY_METHOD(Name)                                                                     \
  grpc::Status Name(grpc::ServerContext* context, const api::Name##Request* request,           \
                    api::Name##Response* response) override {                                  \
    return wire::ToGrpc(                                                                       \
        Catching([&] { return Handle(*request, rpc::InterruptionOf(*context), *response); })); \
  }
  UNARY_METHOD(ListModels)
  UNARY_METHOD(LoadModel)
  UNARY_METHOD(UnloadModel)
  UNARY_METHOD(SaveModel)
  UNARY_METHOD(OpenModel)
#undef UNARY_METHOD

 private:
  absl::Status Handle(const api::ListModelsRequest&, const Interruption&,
                      api::ListModelsResponse& response) {
    for (const ModelState& state : registry_.Index()) Describe(state, *response.add_models());
    return absl::OkStatus();
  }

  absl::Status Handle(const api::LoadModelRequest& request, const Interruption& interruption,
                      api::LoadModelResponse& response) {
    RETURN_IF_ERROR(registry_.Load(request.name(), {}, interruption));
    Describe(registry_.StateOf(request.name()), *response.mutable_model());
    return absl::OkStatus();
  }

  absl::Status Handle(const api::UnloadModelRequest& request, const Interruption& interruption,
                      api::UnloadModelResponse&) {
    return registry_.Unload(request.name(), interruption);
  }

  absl::Status Handle(const api::SaveModelRequest& request, const Interruption& interruption,
                      api::SaveModelResponse& response) {
    ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.session_id(), Clock::now()));
    ASSIGN_OR_RETURN(const auto network, session->FindNetwork(request.network_id()));
    ASSIGN_OR_RETURN(const int64_t version, registry_.Save(request.name(), network, interruption));
    response.set_version(version);
    return absl::OkStatus();
  }

  absl::Status Handle(const api::OpenModelRequest& request, const Interruption&,
                      api::OpenModelResponse& response) {
    ASSIGN_OR_RETURN(const auto session, sessions_.Find(request.session_id(), Clock::now()));
    const std::string version = request.version() == 0 ? "" : std::to_string(request.version());
    ASSIGN_OR_RETURN(const auto model, registry_.Find(request.name(), version));
    ASSIGN_OR_RETURN(const auto entry, session->AddNetwork(model->network(), {}, {}));
    response.set_network_id(entry.id);
    return absl::OkStatus();
  }

  Registry& registry_;
  SessionTable& sessions_;
};

}  // namespace

std::unique_ptr<grpc::Service> CreateModelService(InferenceServer& server, SessionTable& sessions) {
  return std::make_unique<ModelService>(server.registry(), sessions);
}

}  // namespace opserve::serving
