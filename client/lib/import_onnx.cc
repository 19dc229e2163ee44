#include "client/lib/handles.h"
#include "client/lib/messages.h"
#include "client/lib/onnx_files.h"
#include "client/lib/operand_encoder.h"
#include "opserve/client.h"
#include "proto/wire/convert.h"

namespace opserve::client {
namespace internal {
namespace {

v1::ImportOnnxResponse SendModel(const CallScope& scope, const std::filesystem::path& path) {
  v1::ImportOnnxRequest request;
  OperandEncoder encoder(scope);
  std::map<std::string, std::filesystem::path> data_files;
  {  // One file at a time is in memory.
    const Array model = ReadModelFile(path);
    data_files = FindDataFiles(model, path);
    encoder.EncodeNamed("", model, *request.mutable_model());
  }
  for (const auto& [location, file] : data_files) {
    InContext(fmt::format("external data {:?}", location),
              [&] { encoder.EncodeNamed(location, ReadDataFile(file), *request.add_files()); });
  }
  scope.session->FlushReleases(scope.deadline);
  return scope.Invoke(&Stub::AsyncImportOnnx, std::move(request));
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

}  // namespace
}  // namespace internal

NetworkBuilder Client::ImportOnnx(const std::filesystem::path& path,
                                  const CallOptions& options) const {
  internal::CallScope scope(session_, options);
  scope.options.backend = "cpu";  // The server reads the files on the host.
  return internal::InContext(path.string(), [&] {
    return internal::TakeNetwork(scope, *internal::SendModel(scope, path).mutable_network());
  });
}

}  // namespace opserve::client
