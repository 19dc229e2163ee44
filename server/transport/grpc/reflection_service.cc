#include "server/transport/grpc/reflection_service.h"

#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "proto/grpc/reflection/v1/reflection.pb.h"

namespace opserve::rpc {
namespace {

namespace pb = google::protobuf;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

void AddWithImports(const pb::FileDescriptor& file, std::set<const pb::FileDescriptor*>& added,
                    Response& response) {
  if (!added.insert(&file).second) return;
  pb::FileDescriptorProto proto;
  file.CopyTo(&proto);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddWithImports(*file.dependency(i), added, response);
  }
}

// None of the services' messages has an extension.
Response Answer(const Request& request, const std::vector<std::string>& services) {
  const pb::DescriptorPool& pool = *pb::DescriptorPool::generated_pool();
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const pb::FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    std::set<const pb::FileDescriptor*> added;
    AddWithImports(*file, added, response);
  } else if (request.has_list_services()) {
    for (const std::string& name : services) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (const std::string& type = request.all_extension_numbers_of_type();
             pool.FindMessageTypeByName(type) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(type);
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  }
  return response;
}

}  // namespace

void AddReflection(std::vector<Service>& services) {
  std::vector<std::string> names{"grpc.reflection.v1.ServerReflection"};
  for (const Service& service : services) names.push_back(service.name);
  const auto serve = [names](Exchange& exchange) {
    Request request;
    while (const Exchange::Ticket ticket = exchange.Await(request)) {
      if (!exchange.Write(Answer(request, names))) break;
    }
    return absl::OkStatus();
  };
  // The older version differs only in its name.
  for (const char* version : {"v1", "v1alpha"}) {
    services.push_back({fmt::format("grpc.reflection.{}.ServerReflection", version),
                        {{"ServerReflectionInfo", serve, Admission::kInference}}});
  }
}

}  // namespace opserve::rpc
