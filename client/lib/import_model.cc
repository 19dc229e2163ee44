#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/model_files.h"
#include "client/lib/operand_encoder.h"
#include "opserve/client.h"
#include "proto/wire/convert.h"

namespace opserve::client {
namespace internal {
namespace {

namespace fs = std::filesystem;

// One file at a time is in memory.
template <typename Request>
void EncodeModel(const fs::path& path, ModelFormat format, bool with_data_files,
                 OperandEncoder& encoder, Request& request) {
  std::map<std::string, fs::path> data_files;
  {
    const Array model = ReadModelFile(path, format);
    if (with_data_files) data_files = FindDataFiles(model, format, path);
    encoder.EncodeNamed("", model, *request.mutable_model());
  }
  for (const auto& [location, file] : data_files) {
    InContext(fmt::format("external data {:?}", location),
              [&] { encoder.EncodeNamed(location, ReadDataFile(file), *request.add_files()); });
  }
}

v1::ImportOnnxResponse SendOnnx(const CallScope& scope, const fs::path& path) {
  v1::ImportOnnxRequest request;
  OperandEncoder encoder(scope);
  EncodeModel(path, ModelFormat::kOnnx, /*with_data_files=*/true, encoder, request);
  scope.session->FlushReleases(scope.deadline);
  return scope.Invoke(&Stub::AsyncImportOnnx, std::move(request));
}

// Either file may be left out.
v1::ImportMindirResponse SendMindir(const CallScope& scope, const std::optional<fs::path>& model,
                                    const std::optional<fs::path>& checkpoint) {
  v1::ImportMindirRequest request;
  OperandEncoder encoder(scope);
  if (model) EncodeModel(*model, ModelFormat::kMindir, !checkpoint, encoder, request);
  if (checkpoint) {
    const auto read = [&] { return ReadDataFile(*checkpoint); };
    encoder.EncodeNamed("", model ? InContext(checkpoint->string(), read) : read(),
                        *request.mutable_checkpoint());
  }
  scope.session->FlushReleases(scope.deadline);
  return scope.Invoke(&Stub::AsyncImportMindir, std::move(request));
}

NetworkBuilder TakeNetwork(const CallScope& scope, v1::Network& proto) {
  NetworkBuilder network;
  for (v1::Tensor& parameter : *proto.mutable_parameters()) {
    network.Parameter(parameter.name(),
                      parameter.has_id() ? Operand(Adopt(scope, parameter)) : TakeArray(parameter));
  }
  for (const v1::Tensor& input : proto.inputs()) network.Input(input.name(), DecodeType(input));
  for (const v1::Node& node : proto.nodes()) {
    network.Add(FromCore(Unwrap(wire::FromProto(node, network.nodes().size()))));
  }
  std::map<std::string, std::optional<TensorType>> types;
  for (const v1::Tensor& output : proto.output_types()) types[output.name()] = DecodeType(output);
  for (const std::string& name : proto.outputs()) network.Output(name, types[name]);
  return network;
}

template <typename Send>
NetworkBuilder Import(CallScope scope, const fs::path& path, const Send& send) {
  scope.options.backend = "cpu";  // The server reads the files on the host.
  return InContext(path.string(),
                   [&] { return TakeNetwork(scope, *send(scope).mutable_network()); });
}

}  // namespace
}  // namespace internal

NetworkBuilder Client::ImportOnnx(const std::filesystem::path& path,
                                  const CallOptions& options) const {
  return internal::Import({session_, options}, path,
                          [&](const auto& scope) { return internal::SendOnnx(scope, path); });
}

NetworkBuilder Client::ImportMindir(const std::filesystem::path& path,
                                    const std::filesystem::path& checkpoint,
                                    const CallOptions& options) const {
  return internal::Import({session_, options}, path, [&](const auto& scope) {
    return internal::SendMindir(scope, path,
                                checkpoint.empty() ? std::nullopt : std::optional(checkpoint));
  });
}

std::map<std::string, Operand> Client::LoadCheckpoint(const std::filesystem::path& path,
                                                      const CallOptions& options) const {
  const NetworkBuilder network = internal::Import(
      {session_, options}, path,
      [&](const auto& scope) { return internal::SendMindir(scope, std::nullopt, path); });
  return {network.parameters().begin(), network.parameters().end()};
}

}  // namespace opserve::client
