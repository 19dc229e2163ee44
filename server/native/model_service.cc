#include "server/native/model_service.h"

#include "proto/opserve/models/v1/models.pb.h"
#include "server/models/repository/registry.h"
#include "server/native/network_request.h"

namespace opserve::serving {
namespace {

namespace api = models::v1;

void Describe(const ModelState& state, api::Model& model) {
  model.set_name(state.name);
  model.mutable_versions()->Assign(state.versions.begin(), state.versions.end());
  model.set_state(state.state);
  model.set_reason(state.reason);
}

// The weights count in the session's quota at once. They count in its client's quota only once the
// model no longer serves, since until then they cost the others nothing.
absl::StatusOr<std::vector<Session::Charge>> ChargeFor(const Model& model, Session& session) {
  std::vector<Session::Charge> charges = session.ChargesOf(*model.network());
  if (!charges.empty()) return charges;
  ASSIGN_OR_RETURN(charges.emplace_back(),
                   session.ReserveQuota(model.network()->parameter_bytes()));
  for (const Device* device : model.footprint().devices()) {
    ASSIGN_OR_RETURN(const Hold hold, session.account().HoldMemory(0, *device));
    charges.push_back(model.footprint().AddHolder(*device, hold));
  }
  return charges;
}

class ModelService {
 public:
  ModelService(Registry& registry, SessionTable& sessions)
      : registry_(registry), sessions_(sessions) {}

  template <typename Request, typename Response>
  rpc::Method Unary(const char* name) const {
    return rpc::Unary<Request, Response>(
        name, [*this](rpc::Exchange& exchange, const Request& request, Response& response) {
          return Handle(request, exchange.request_context(), response);
        });
  }

 private:
  absl::Status Handle(const api::ListModelsRequest&, const RequestContext&,
                      api::ListModelsResponse& response) const {
    for (const ModelState& state : registry_.Index()) Describe(state, *response.add_models());
    return absl::OkStatus();
  }

  absl::Status Handle(const api::LoadModelRequest& request, const RequestContext& request_context,
                      api::LoadModelResponse& response) const {
    RETURN_IF_ERROR(registry_.Load(request.name(), {}, request_context));
    Describe(registry_.StateOf(request.name()), *response.mutable_model());
    return absl::OkStatus();
  }

  absl::Status Handle(const api::UnloadModelRequest& request, const RequestContext& request_context,
                      api::UnloadModelResponse&) const {
    return registry_.Unload(request.name(), request_context);
  }

  absl::Status Handle(const api::SaveModelRequest& request, const RequestContext& request_context,
                      api::SaveModelResponse& response) const {
    ASSIGN_OR_RETURN(const auto session,
                     sessions_.Find(request.session_id(), request_context.owner, Clock::now()));
    ASSIGN_OR_RETURN(const auto entry, session->FindNetwork(request.network_id()));
    ASSIGN_OR_RETURN(const RunOptions options,
                     rpc::OptionsToSave(request.options(), entry.defaults));
    ASSIGN_OR_RETURN(const int64_t version,
                     registry_.Save(request.name(), {entry.network, options}, request_context));
    response.set_version(version);
    return absl::OkStatus();
  }

  absl::Status Handle(const api::OpenModelRequest& request, const RequestContext& request_context,
                      api::OpenModelResponse& response) const {
    ASSIGN_OR_RETURN(const auto session,
                     sessions_.Find(request.session_id(), request_context.owner, Clock::now()));
    const std::string version = request.version() == 0 ? "" : std::to_string(request.version());
    ASSIGN_OR_RETURN(const auto model, registry_.FindModel(request.name(), version));
    ASSIGN_OR_RETURN(std::vector<Session::Charge> charges, ChargeFor(*model, *session));
    ASSIGN_OR_RETURN(const auto entry, session->AddNetwork(model->network(), std::move(charges), {},
                                                           model->options()));
    response.set_network_id(entry.id);
    return absl::OkStatus();
  }

  Registry& registry_;
  SessionTable& sessions_;
};

}  // namespace

rpc::Service CreateModelService(InferenceServer& server, SessionTable& sessions) {
  const ModelService service(server.registry(), sessions);
#define UNARY(Name) service.Unary<api::Name##Request, api::Name##Response>(#Name)
  return {"opserve.models.v1.ModelService",
          {UNARY(ListModels), UNARY(LoadModel), UNARY(UnloadModel), UNARY(SaveModel),
           UNARY(OpenModel)}};
#undef UNARY
}

}  // namespace opserve::serving
