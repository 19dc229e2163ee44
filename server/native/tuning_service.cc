#include "server/native/tuning_service.h"

#include <cmath>

#include "kernels/compiler/network_limits.h"
#include "kernels/tuning/tune.h"
#include "proto/opserve/v1/tuning.pb.h"
#include "server/models/repository/saved_network.h"
#include "server/native/dispatcher.h"
#include "server/native/network_request.h"

namespace opserve::rpc {
namespace {

absl::Status CheckTunable(const v1::TuneRequest& request, const RunOptions& options) {
  if (!std::isfinite(request.max_error()) || request.max_error() < 0) {
    return Error(Reason::kInvalidRequest, "max_error must be finite and not negative, got {}",
                 request.max_error());
  }
  if (request.samples().empty()) return Error(Reason::kInvalidRequest, "tuning needs a sample");
  if (options.vmap) {
    return Error(Reason::kInvalidVmap,
                 "tuning takes no vmap; give it slices as samples, and map the result");
  }
  if (options.exact) {
    return Error(Reason::kInvalidRequest,
                 "`exact` rules out the narrow products that tuning chooses from");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<tuning::Sample>> ReadSamples(const Call& call, const Network& network,
                                                        const v1::TuneRequest& request) {
  std::vector<tuning::Sample> samples;
  for (const v1::TuneRequest::Sample& proto : request.samples()) {
    absl::StatusOr<tuning::Sample> inputs = ReadInputs(call, network, proto.inputs());
    if (!inputs.ok()) return WithContext(inputs.status(), fmt::format("sample {}", samples.size()));
    for (Tensor& input : samples.emplace_back(*std::move(inputs))) {
      ASSIGN_OR_RETURN(input, input.To(call.host()));
    }
  }
  return samples;
}

// Allocates weights that count in the session's quota. Most are soon dropped again.
class ChargedWeights {
 public:
  ChargedWeights(Session& session, Device& host) : session_(session), host_(host) {}

  absl::StatusOr<Tensor> Allocate(const TensorType& type) {
    std::erase_if(charges_, [](const auto& entry) { return entry.first.expired(); });
    ASSIGN_OR_RETURN(Session::Charge charge, session_.Reserve(type.byte_size(), host_));
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host_));
    charges_.emplace_back(tensor.buffer(), std::move(charge));
    return tensor;
  }

  // Adds the network to the session, which then holds the charges for all its parameters.
  absl::StatusOr<uint64_t> Keep(const std::shared_ptr<const Network>& network) && {
    charges_.clear();
    RETURN_IF_ERROR(CheckDescriptionSize(network->spec()));
    std::vector<Session::Charge> charges;
    ASSIGN_OR_RETURN(charges.emplace_back(),
                     session_.ReserveMetadata(MetadataBytes(network->spec())));
    for (const auto& [name, tensor] : network->spec().parameters) {
      ASSIGN_OR_RETURN(charges.emplace_back(), session_.Reserve(tensor.type().byte_size(), host_));
    }
    ASSIGN_OR_RETURN(const auto entry, session_.AddNetwork(network, std::move(charges), {}));
    return entry.id;
  }

 private:
  Session& session_;
  Device& host_;
  std::vector<std::pair<std::weak_ptr<const Buffer>, Session::Charge>> charges_;
};

void Write(const NetworkSpec& original, const tuning::Tuning& tuning, v1::Tuning& proto) {
  for (const auto [node, format] : tuning.nodes) {
    v1::Tuning::Node& written = *proto.add_nodes();
    written.set_op(original.nodes[node].op);
    written.set_output(original.nodes[node].outputs[0]);
    written.set_format(NameOf(format));
  }
  proto.set_tuning_samples(tuning.tuning_samples);
  proto.set_tuning_error(tuning.tuning_error);
  proto.set_held_out_samples(tuning.held_out_samples);
  proto.set_held_out_error(tuning.held_out_error);
  proto.set_strict_ms(tuning.strict_ms);
  proto.set_tuned_ms(tuning.tuned_ms);
}

absl::Status Tune(Call& call, const v1::TuneRequest& request,
                  absl::FunctionRef<absl::Status(const v1::TuneResponse&)> write) {
  RETURN_IF_ERROR(call.Join(request.session_id()));
  ASSIGN_OR_RETURN(Session * session, call.session());
  ASSIGN_OR_RETURN(NetworkToRun found, FindNetwork(call, request.network_id(), request.options()));
  RETURN_IF_ERROR(CheckTunable(request, found.options));
  ASSIGN_OR_RETURN(const Backend* backend, call.engine().FindBackend(found.options.backend));
  ASSIGN_OR_RETURN(const std::shared_ptr<const Network> network, WithPlainWeights(found.network));
  found.options.precision = Precision::kStrict;
  found.options.seed = found.options.seed.value_or(0);  // So that all runs draw alike.

  ChargedWeights weights(*session, call.host());
  v1::TuneResponse response;
  const auto report = [&](std::string_view stage, int64_t done, int64_t total) {
    response.mutable_progress()->set_stage(stage);
    response.mutable_progress()->set_done(done);
    response.mutable_progress()->set_total(total);
    return write(response);
  };
  ASSIGN_OR_RETURN(std::vector<tuning::Sample> samples, ReadSamples(call, *network, request));
  ASSIGN_OR_RETURN(const tuning::Tuning tuning,
                   tuning::Tune({.network = *network,
                                 .samples = std::move(samples),
                                 .max_error = request.max_error(),
                                 .runner = {call.engine(), found.options, call.request_context()},
                                 .allocate = std::bind_front(&ChargedWeights::Allocate, &weights),
                                 .report = report}));
  ASSIGN_OR_RETURN(const uint64_t id, std::move(weights).Keep(tuning.network));
  response.mutable_tuning()->set_network_id(id);
  response.mutable_tuning()->set_backend(backend->name());
  Write(network->spec(), tuning, *response.mutable_tuning());
  const absl::Status sent = write(response);
  if (!sent.ok()) session->DeleteNetwork(id).IgnoreError();  // Nobody has learnt its id.
  return sent;
}

absl::Status ServeTune(const Dispatcher& dispatcher, Exchange& exchange) {
  v1::TuneRequest request;
  RETURN_IF_ERROR(exchange.Receive(request));
  return dispatcher.Serve("Tune", exchange, [&](Call& call) {
    return Tune(call, request, [&](const v1::TuneResponse& message) {
      return exchange.Write(message) ? absl::OkStatus()
                                     : Error(Reason::kCancelled, "the client stopped reading");
    });
  });
}

absl::Status Handle(Call& call, const v1::ExportNetworkRequest& request,
                    v1::ExportNetworkResponse& response) {
  ASSIGN_OR_RETURN(Session * session, call.session());
  ASSIGN_OR_RETURN(const Session::NetworkEntry entry, session->FindNetwork(request.network_id()));
  ASSIGN_OR_RETURN(const RunOptions options, OptionsToSave(request.options(), entry.defaults));
  const auto write = [&](absl::FunctionRef<void(std::string_view)> take) {
    return serving::WriteSavedNetwork(entry.network->spec(), options, [&](std::string_view part) {
      take(part);
      return call.request_context().Check();
    });
  };
  int64_t size = 0;
  RETURN_IF_ERROR(write([&](std::string_view part) { size += std::ssize(part); }));
  ASSIGN_OR_RETURN(Session::Charge charge, session->Reserve(size, call.host()));
  ASSIGN_OR_RETURN(const Tensor file, Tensor::Allocate({DType::kUint8, {size}}, call.host()));
  char* next = file.elements<char>().data();
  RETURN_IF_ERROR(write([&](std::string_view part) { next = std::ranges::copy(part, next).out; }));
  charge.reset();  // A resident output is charged anew.
  TensorProtos written;
  RETURN_IF_ERROR(WriteOutputs(call, {&file, 1}, v1::DELIVERY_BY_SIZE, {}, written));
  *response.mutable_file() = std::move(written[0]);
  return absl::OkStatus();
}

}  // namespace

Service CreateTuningService(const ServerState& server,
                            std::function<void(const absl::Status&)> on_device_lost) {
  const Dispatcher dispatcher(server, std::move(on_device_lost));
  return {"opserve.v1.TuningService",
          {{"Tune", std::bind_front(ServeTune, dispatcher)},
           dispatcher.Unary<v1::ExportNetworkRequest, v1::ExportNetworkResponse>("ExportNetwork",
                                                                                 Handle)}};
}

}  // namespace opserve::rpc
