#include "server/inference/rest/infer_codec.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "server/inference/rest/tensor_json.h"
#include "server/models/repository/datatypes.h"
#include "server/transport/http/json_document.h"
#include "server/transport/http/json_source.h"

namespace opserve::http {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using Form = OutputForms::Form;
using Parameters = google::protobuf::Map<std::string, InferParameter>;

constexpr char kRegion[] = "shared_memory_region";

std::optional<DType> DTypeOf(std::string_view datatype) {
  const auto found = std::ranges::find(kRealDTypes, datatype, serving::DatatypeName);
  return found == kRealDTypes.end() ? std::nullopt : std::optional(*found);
}

// Returns them as they came too. Those about binary data are not passed on.
absl::StatusOr<const Json*> ReadParameters(const Json& owner, std::string_view what,
                                           Parameters& parameters) {
  ASSIGN_OR_RETURN(const Json* object, ObjectMember(owner, "parameters", what));
  for (const auto& [name, value] : object->items()) {
    if (value.is_null() || name.starts_with("binary_data")) continue;
    InferParameter& parameter = parameters[name];
    if (value.is_boolean()) {
      parameter.set_bool_param(value.get<bool>());
    } else if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) {
      parameter.set_uint64_param(value.get<uint64_t>());
    } else if (value.is_number_integer()) {
      parameter.set_int64_param(value.get<int64_t>());
    } else if (value.is_number()) {
      parameter.set_double_param(value.get<double>());
    } else if (value.is_string()) {
      parameter.set_string_param(value.get<std::string>());
    } else {
      return Mismatch(fmt::format("parameter {:?} of {}", name, what),
                      "a string, a number, true or false", value);
    }
  }
  return object;
}

absl::StatusOr<std::string> NameOfTensor(const Json& tensor, std::string_view what) {
  if (!tensor.is_object()) return Mismatch(what, "an object", tensor);
  ASSIGN_OR_RETURN(std::string name, StringMember(tensor, "name", what));
  if (name.empty()) return Error(Reason::kInvalidRequest, "{} has no \"name\"", what);
  return name;
}

absl::Status ReadShape(const Json& tensor, std::string_view what,
                       ModelInferRequest::InferInputTensor& input) {
  const Json& shape = Member(tensor, "shape");
  if (!shape.is_array()) return Mismatch(fmt::format("\"shape\" of {}", what), "an array", shape);
  for (const Json& size : shape) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX) {
      return Mismatch(fmt::format("each size of {}", what), "an integer of 0 or more", size);
    }
    input.add_shape(size.get<int64_t>());
  }
  return absl::OkStatus();
}

absl::Status AddRawInput(std::string_view bytes, Device& host, InferRequest& request) {
  ASSIGN_OR_RETURN(std::shared_ptr<Buffer> raw, host.Allocate(std::ssize(bytes)));
  std::ranges::copy(std::as_bytes(std::span(bytes)), raw->data());
  request.raw_inputs.push_back(std::move(raw));
  return absl::OkStatus();
}

// Takes the input's bytes, if it has any, off the front of `binary`.
absl::Status ReadInput(const Json& tensor, const Document& document, std::string_view& binary,
                       Device& host, InferRequest& request) {
  ModelInferRequest::InferInputTensor& input = *request.message.add_inputs();
  ASSIGN_OR_RETURN(*input.mutable_name(), NameOfTensor(tensor, "an input"));
  const std::string what = fmt::format("input {:?}", input.name());
  ASSIGN_OR_RETURN(*input.mutable_datatype(), StringMember(tensor, "datatype", what));
  RETURN_IF_ERROR(ReadShape(tensor, what, input));
  ASSIGN_OR_RETURN(const Json* parameters,
                   ReadParameters(tensor, what, *input.mutable_parameters()));
  ASSIGN_OR_RETURN(const Json* data, ArrayMember(tensor, "data", what));

  const bool is_binary = !Member(*parameters, "binary_data_size").is_null();
  if (!data->is_null() + is_binary + input.parameters().contains(kRegion) != 1) {
    return Error(Reason::kInvalidRequest,
                 "{} needs exactly one of \"data\", and the parameters binary_data_size and {}",
                 what, kRegion);
  }
  if (is_binary) {
    ASSIGN_OR_RETURN(const uint64_t size, SizeMember(*parameters, "binary_data_size", what));
    if (size > binary.size()) {
      return Error(Reason::kInvalidRequest,
                   "{} has a binary_data_size of {}, but only {} bytes are left after the JSON, "
                   "whose length is in the header {}",
                   what, size, binary.size(), kJsonLengthHeader);
    }
    RETURN_IF_ERROR(AddRawInput(binary.substr(0, size), host, request));
    binary.remove_prefix(size);
  } else if (!data->is_null()) {
    const std::optional<DType> dtype = DTypeOf(input.datatype());
    // The model refuses any other datatype, and can say which it takes.
    if (!dtype) return AddRawInput({}, host, request);
    ASSIGN_OR_RETURN(request.raw_inputs.emplace_back(),
                     ReadElements(document.excerpts.at(data), *dtype, what, host));
  }
  return absl::OkStatus();
}

absl::Status ReadOutput(const Json& tensor, ModelInferRequest& request, OutputForms& forms) {
  ModelInferRequest::InferRequestedOutputTensor& output = *request.add_outputs();
  ASSIGN_OR_RETURN(*output.mutable_name(), NameOfTensor(tensor, "a requested output"));
  const std::string what = fmt::format("output {:?}", output.name());
  ASSIGN_OR_RETURN(const Json* parameters,
                   ReadParameters(tensor, what, *output.mutable_parameters()));
  ASSIGN_OR_RETURN(const bool is_binary, BoolMember(*parameters, "binary_data", what));
  if (output.parameters().contains(kRegion)) {
    forms.by_name[output.name()] = Form::kSharedMemory;
  } else if (!Member(*parameters, "binary_data").is_null()) {
    forms.by_name[output.name()] = is_binary ? Form::kBinary : Form::kJson;
  }
  return absl::OkStatus();
}

// A proxy may have dropped the header that says where the JSON ends.
absl::StatusOr<Document> ParseRequest(std::string_view json, Account& account) {
  absl::StatusOr<Document> body = ParseObject(json, account, Bulk::kTensorData);
  if (!absl::IsInvalidArgument(body.status()) || !absl::StrContains(json, "\"binary_data_size\"")) {
    return body;
  }
  return WithContext(body.status(),
                     fmt::format("with binary data, the header {} must give the JSON's length",
                                 kJsonLengthHeader));
}

class ResponseWriter {
 public:
  ResponseWriter(serving::Response response, const OutputForms& forms, Account& account)
      : response_(std::move(response)), account_(account) {
    for (const auto& output : response_.head.outputs()) {
      const auto chosen = forms.by_name.find(output.name());
      forms_.push_back(chosen == forms.by_name.end() ? forms.otherwise : chosen->second);
    }
  }

  absl::StatusOr<Response> Write(const std::string& id) && {
    RETURN_IF_ERROR(Reserve());
    const inference::ModelInferResponse& head = response_.head;
    RETURN_IF_ERROR(Append(fmt::format(R"({{{}"model_name":{},"model_version":{},"outputs":[)",
                                       id.empty() ? "" : fmt::format(R"("id":{},)", Dump(id)),
                                       Dump(head.model_name()), Dump(head.model_version()))));
    for (int i = 0; i < head.outputs_size(); ++i) RETURN_IF_ERROR(WriteOutput(i));
    RETURN_IF_ERROR(Append("]}"));
    if (std::ranges::count(forms_, Form::kBinary) > 0) {
      reply_.content_type = "application/octet-stream";
      reply_.headers[kJsonLengthHeader] = std::to_string(reply_.body.size());
    }
    for (int i = 0; i < head.outputs_size(); ++i) {
      if (forms_[i] == Form::kBinary) RETURN_IF_ERROR(WriteBinary(i));
    }
    return std::move(reply_);
  }

 private:
  static bool IsSentInPlace(int64_t bytes) { return bytes >= Body::kPieceBytes; }

  // Refuses what is sure not to fit. How long numbers are as text shows only as they are written.
  absl::Status Reserve() {
    constexpr int64_t kMinNumberBytes = 2;
    int64_t tensor_bytes = 0, min_text_bytes = 0;
    for (int i = 0; i < response_.head.outputs_size(); ++i) {
      const auto& output = response_.head.outputs(i);
      const int64_t bytes = response_.contents[i].size();
      if (forms_[i] == Form::kBinary) {
        (IsSentInPlace(bytes) ? tensor_bytes : min_text_bytes) += bytes;
      } else if (const std::optional<DType> dtype = DTypeOf(output.datatype())) {
        const int64_t count = bytes / ByteSize(*dtype);
        if (count > kMaxJsonValues) {
          return Error(Reason::kLimitExceeded,
                       "output {:?} has {} elements, over the limit of {} for JSON; ask for it "
                       "with the parameter binary_data",
                       output.name(), count, kMaxJsonValues);
        }
        min_text_bytes += count * kMinNumberBytes;
      } else {
        min_text_bytes += bytes / 7 * 6;  // Quotes and a comma are one byte less than a length.
      }
    }
    RETURN_IF_ERROR(account_.ChargeTensors(tensor_bytes));
    return account_.Expect(min_text_bytes);
  }

  absl::Status WriteOutput(int index) {
    const auto& output = response_.head.outputs(index);
    // Triton's C++ client takes an output with any parameter at all for a binary one.
    const std::string parameters = forms_[index] == Form::kBinary
                                       ? fmt::format(R"("parameters":{{"binary_data_size":{}}},)",
                                                     response_.contents[index].size())
                                       : "";
    RETURN_IF_ERROR(Append(fmt::format(R"({}{{"datatype":"{}","name":{},{}"shape":[{}])",
                                       index > 0 ? "," : "", output.datatype(), Dump(output.name()),
                                       parameters, fmt::join(output.shape(), ","))));
    if (forms_[index] == Form::kJson) {
      RETURN_IF_ERROR(Append(R"(,"data":)"));
      ASSIGN_OR_RETURN(const auto raw, TakeContents(index));
      const std::optional<DType> dtype = DTypeOf(output.datatype());
      RETURN_IF_ERROR(dtype ? WriteElements(BytesOf(*raw), *dtype, reply_.body, account_)
                            : WriteStrings(BytesOf(*raw), reply_.body, account_));
    }
    return Append("}");
  }

  absl::Status WriteBinary(int index) {
    ASSIGN_OR_RETURN(auto raw, TakeContents(index));
    if (!IsSentInPlace(raw->size())) return Append(BytesOf(*raw));
    reply_.body.Append(std::move(raw));
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const Buffer>> TakeContents(int index) {
    return std::exchange(response_.contents[index], {}).OnHost(account_.host());
  }

  absl::Status Append(std::string_view text) { return reply_.body.Append(text, account_); }

  serving::Response response_;
  std::vector<Form> forms_;  // Of each output.
  Account& account_;
  Response reply_{.may_compress = true};
};

}  // namespace

absl::Status ReadInferRequest(std::string_view json, std::string_view binary, Account& account,
                              InferRequest& request) {
  constexpr std::string_view kWhat = "the request";
  ASSIGN_OR_RETURN(const Document document, ParseRequest(json, account));
  const Json& body = document.root;
  ModelInferRequest& message = request.message;
  ASSIGN_OR_RETURN(*message.mutable_id(), StringMember(body, "id", kWhat));
  ASSIGN_OR_RETURN(const Json* parameters,
                   ReadParameters(body, kWhat, *message.mutable_parameters()));
  ASSIGN_OR_RETURN(const bool all_binary, BoolMember(*parameters, "binary_data_output", kWhat));
  ASSIGN_OR_RETURN(const Json* inputs, ArrayMember(body, "inputs", kWhat));
  ASSIGN_OR_RETURN(const Json* outputs, ArrayMember(body, "outputs", kWhat));

  for (const Json& input : *inputs) {
    RETURN_IF_ERROR(ReadInput(input, document, binary, account.host(), request));
  }
  if (!binary.empty()) {
    return Error(Reason::kInvalidRequest, "the body has {} bytes that belong to no input",
                 binary.size());
  }
  request.forms.otherwise = all_binary ? Form::kBinary : Form::kJson;
  for (const Json& output : *outputs) RETURN_IF_ERROR(ReadOutput(output, message, request.forms));
  return absl::OkStatus();
}

absl::Status ReadRawInferRequest(std::string_view body, const inference::ModelConfig& config,
                                 Device& host, InferRequest& request) {
  if (config.input_size() != 1 || std::ranges::count(config.input(0).dims(), -1) > 1) {
    return Error(Reason::kInvalidRequest,
                 "a body with no JSON needs a model with one input, of at most one dynamic size");
  }
  const inference::ModelInput& declared = config.input(0);
  ModelInferRequest::InferInputTensor& input = *request.message.add_inputs();
  input.set_name(declared.name());
  input.set_datatype(absl::StripPrefix(inference::DataType_Name(declared.data_type()), "TYPE_"));

  // A length that does not divide is left for the model to refuse.
  int64_t dynamic_size = std::ssize(body) / ByteSize(*DTypeOf(input.datatype()));
  for (const int64_t size : declared.dims()) dynamic_size /= std::max<int64_t>(size, 1);
  if (config.max_batch_size() > 0) input.add_shape(1);
  for (const int64_t size : declared.dims()) input.add_shape(size < 0 ? dynamic_size : size);
  request.forms.otherwise = Form::kBinary;
  return AddRawInput(body, host, request);
}

absl::StatusOr<Response> WriteInferResponse(serving::Response response, const InferRequest& request,
                                            Account& account) {
  return ResponseWriter(std::move(response), request.forms, account).Write(request.message.id());
}

}  // namespace opserve::http
