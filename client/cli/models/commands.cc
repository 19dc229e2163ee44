#include "client/cli/models/commands.h"

#include <nlohmann/json.hpp>

#include "client/cli/network_file.h"
#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "proto/opserve/models/v1/models.grpc.pb.h"

namespace opserve::client::cli {
namespace {

namespace api = models::v1;
using Stub = api::ModelService::Stub;

constexpr std::string_view kNeedsServer =
    "a private server has no model repository; name one that has with --server or OPSERVE_SERVER";

void RequireNamedServer(const Context& context) {
  if (context.flags().server.empty()) internal::Throw(Reason::kInvalidRequest, kNeedsServer);
}

internal::CallScope NewCall(Context& context, const CallOptions& options = {}) {
  return {internal::Access::SessionOf(context.Connect()), options};
}

Json ToJson(const api::Model& model) {
  return {{"name", model.name()},
          {"versions", std::vector(model.versions().begin(), model.versions().end())},
          {"state", model.state()},
          {"reason", model.reason()}};
}

std::string VersionsOf(const api::Model& model) {
  return fmt::format("{}", fmt::join(model.versions(), ", "));
}

ExitCode Report(Context& context, const Json& document, std::string_view line) {
  if (context.flags().json) {
    context.Print(document);
  } else {
    context.console().Print(context.console().Paint(line));
  }
  return ExitCode::kOk;
}

}  // namespace

ExitCode ListModelsCommand::Execute(Context& context) const {
  if (context.flags().server.empty()) context.console().Warn(kNeedsServer);
  const api::ListModelsResponse response =
      NewCall(context).Invoke(&Stub::AsyncListModels, api::ListModelsRequest());
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows;
  for (const api::Model& model : response.models()) {
    list.push_back(ToJson(model));
    rows.push_back({model.name(), VersionsOf(model), model.state(), model.reason()});
  }
  if (rows.empty() || context.flags().json) return Report(context, {{"models", list}}, "no models");
  context.console().PrintTable(rows);
  return ExitCode::kOk;
}

ExitCode LoadModelCommand::Execute(Context& context) const {
  RequireNamedServer(context);
  api::LoadModelRequest request;
  request.set_name(internal::Utf8(name));
  const api::Model model = NewCall(context).Invoke(&Stub::AsyncLoadModel, request).model();
  return Report(context, ToJson(model),
                fmt::format("{} serves version {}", name, VersionsOf(model)));
}

ExitCode UnloadModelCommand::Execute(Context& context) const {
  RequireNamedServer(context);
  api::UnloadModelRequest request;
  request.set_name(internal::Utf8(name));
  NewCall(context).Invoke(&Stub::AsyncUnloadModel, request);
  return Report(context, {{"name", name}}, name + " is unloaded");
}

ExitCode SaveModelCommand::Execute(Context& context) const {
  RequireNamedServer(context);
  api::SaveModelRequest request;
  request.set_name(internal::Utf8(name));
  const NetworkFile file = LoadNetworkFile(context, network, MissingInputs::kIgnore);
  const Network built = file.Build(context.Connect());
  request.set_network_id(internal::Access::StateOf(built).id);
  const internal::CallScope call = NewCall(context, file.options);
  internal::Encode(call.options, *request.mutable_options());
  const int64_t version = call.Invoke(&Stub::AsyncSaveModel, request).version();
  return Report(context, {{"name", name}, {"version", version}},
                fmt::format("saved {} as version {}", name, version));
}

}  // namespace opserve::client::cli
