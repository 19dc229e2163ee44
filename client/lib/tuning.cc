// The calls of TuningService.

#include "client/lib/handles.h"
#include "client/lib/network_call.h"
#include "client/lib/staged_files.h"
#include "client/lib/transfer.h"
#include "proto/opserve/v1/tuning.grpc.pb.h"

namespace opserve::client {
namespace internal {
namespace {

absl::StatusOr<v1::Tuning> StreamTuning(const CallScope& scope, const v1::TuneRequest& request,
                                        const TuneOptions& how) {
  const Channel& channel = scope.session->channel();
  Rpc<grpc::ClientAsyncReader<v1::TuneResponse>, v1::TuneResponse> rpc(scope.deadline);
  channel.AddHeaders(rpc->context);
  rpc->stream = v1::TuningService::NewStub(channel.connection())
                    ->AsyncTune(&rpc->context, request, &rpc->queue, &rpc);
  const auto read = [&] {
    rpc->stream->Read(&rpc->response, &rpc);
    return rpc.Await();
  };
  std::optional<v1::Tuning> tuning;
  for (const bool started = rpc.Await(); started && read();) {
    const v1::TuneResponse::Progress& progress = rpc->response.progress();
    if (rpc->response.has_tuning()) {
      tuning = rpc->response.tuning();
    } else if (how.on_progress) {
      how.on_progress(progress.stage(), progress.done(), progress.total());
    }
  }
  RETURN_IF_ERROR(channel.Translate(rpc.Finish()));
  if (!tuning) Throw(Reason::kInternal, "the server ended the tuning with no result");
  return *std::move(tuning);
}

}  // namespace
}  // namespace internal

Tuning Network::Tune(const std::vector<Inputs>& samples, double max_error,
                     const CallOptions& options, const TuneOptions& how) const {
  const internal::CallScope scope(state_->session, options);
  v1::TuneRequest request;
  request.set_session_id(scope.session->id());
  request.set_network_id(state_->id);
  request.set_max_error(max_error);
  internal::Encode(scope.options, *request.mutable_options());
  internal::OperandEncoder encoder(scope);
  for (const Inputs& inputs : samples) {
    v1::TuneRequest::Sample& sample = *request.add_samples();
    for (const auto& [name, value] : inputs) encoder.EncodeNamed(name, value, *sample.add_inputs());
  }
  scope.session->FlushReleases(scope.deadline);
  const v1::Tuning proto = internal::Unwrap(scope.session->WithRetries<v1::TuneRequest>(
      scope.deadline, [&] { return internal::StreamTuning(scope, request, how); }));

  Tuning tuning{.network = internal::NetworkWithId(scope, proto.network_id()),
                .backend = proto.backend(),
                .tuning_samples = proto.tuning_samples(),
                .tuning_error = proto.tuning_error(),
                .held_out_samples = proto.held_out_samples(),
                .held_out_error = proto.held_out_error(),
                .strict_ms = proto.strict_ms(),
                .tuned_ms = proto.tuned_ms()};
  for (const v1::Tuning::Node& node : proto.nodes()) {
    tuning.nodes.push_back({node.op(), node.output(), node.format()});
  }
  return tuning;
}

void Network::Export(const std::filesystem::path& path, const CallOptions& options) const {
  const internal::CallScope scope(state_->session, options);
  v1::ExportNetworkRequest request;
  request.set_network_id(state_->id);
  internal::Encode(scope.options, *request.mutable_options());
  scope.session->FlushReleases(scope.deadline);
  v1::Tensor file =
      scope.Invoke(&v1::TuningService::Stub::AsyncExportNetwork, std::move(request)).file();
  std::optional<Tensor> resident;  // So that it is freed even if the download fails.
  if (file.has_id()) resident = internal::Adopt(scope, file);
  const Array bytes =
      resident ? internal::DownloadResident(scope, file) : internal::TakeArray(file);
  internal::StagedFiles files;
  files.Add(path, std::string_view(reinterpret_cast<const char*>(bytes.bytes().data()),
                                   bytes.bytes().size()));
  files.Commit();
}

}  // namespace opserve::client
