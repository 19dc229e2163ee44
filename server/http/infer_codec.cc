#include "server/http/infer_codec.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "server/http/tensor_json.h"
#include "server/serving/datatypes.h"

namespace opserve::http {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using Form = OutputForms::Form;
using Parameters = google::protobuf::Map<std::string, InferParameter>;

constexpr char kRegion[] = "shared_memory_region";

std::optional<DType> DTypeOf(std::string_view datatype) {
  const auto found = std::ranges::find(kAllDTypes, datatype, serving::DatatypeName);
  return found == kAllDTypes.end() ? std::nullopt : std::optional(*found);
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

// Takes the input's bytes, if it has any, off the front of `binary`.
absl::Status ReadInput(const Json& tensor, std::string_view& binary, ModelInferRequest& request) {
  ModelInferRequest::InferInputTensor& input = *request.add_inputs();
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
    request.add_raw_input_contents(binary.substr(0, size));
    binary.remove_prefix(size);
  } else if (!data->is_null()) {
    std::string& raw = *request.add_raw_input_contents();
    // The model refuses any other datatype, and can say which it takes.
    if (const std::optional<DType> dtype = DTypeOf(input.datatype())) {
      ASSIGN_OR_RETURN(raw, ReadElements(*data, *dtype, what));
    }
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
absl::StatusOr<Json> ParseRequest(std::string_view json) {
  absl::StatusOr<Json> body = ParseObject(json);
  if (body.ok() || !absl::StrContains(json, "\"binary_data_size\"")) return body;
  return WithContext(body.status(),
                     fmt::format("with binary data, the header {} must give the JSON's length",
                                 kJsonLengthHeader));
}

// Without its closing brace, so that more members can follow.
std::string OpenObject(const Json& object) {
  std::string text = Dump(object);
  text.pop_back();
  return text;
}

absl::Status WriteOutput(const inference::ModelInferResponse::InferOutputTensor& output,
                         std::string_view raw, Form form, std::string& text) {
  Json head = {{"name", output.name()},
               {"datatype", output.datatype()},
               {"shape", Json::array_t(output.shape().begin(), output.shape().end())}};
  // Triton's C++ client takes an output with any parameter at all for a binary one.
  if (form == Form::kBinary) head["parameters"]["binary_data_size"] = raw.size();
  text += OpenObject(head);
  if (form == Form::kJson) {
    text += ",\"data\":";
    const std::optional<DType> dtype = DTypeOf(output.datatype());
    if (!dtype) {
      WriteStrings(raw, text);
    } else if (const int64_t count = std::ssize(raw) / ByteSize(*dtype); count <= kMaxJsonValues) {
      WriteElements(raw, *dtype, text);
    } else {
      return Error(Reason::kLimitExceeded,
                   "output {:?} has {} elements, over the limit of {} for JSON; ask for it with "
                   "the parameter binary_data",
                   output.name(), count, kMaxJsonValues);
    }
  }
  text += '}';
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<OutputForms> ReadInferRequest(std::string_view json, std::string_view binary,
                                             ModelInferRequest& request) {
  constexpr std::string_view kWhat = "the request";
  ASSIGN_OR_RETURN(const Json body, ParseRequest(json));
  ASSIGN_OR_RETURN(*request.mutable_id(), StringMember(body, "id", kWhat));
  ASSIGN_OR_RETURN(const Json* parameters,
                   ReadParameters(body, kWhat, *request.mutable_parameters()));
  ASSIGN_OR_RETURN(const bool all_binary, BoolMember(*parameters, "binary_data_output", kWhat));
  ASSIGN_OR_RETURN(const Json* inputs, ArrayMember(body, "inputs", kWhat));
  ASSIGN_OR_RETURN(const Json* outputs, ArrayMember(body, "outputs", kWhat));

  for (const Json& input : *inputs) RETURN_IF_ERROR(ReadInput(input, binary, request));
  if (!binary.empty()) {
    return Error(Reason::kInvalidRequest, "the body has {} bytes that belong to no input",
                 binary.size());
  }
  OutputForms forms{.otherwise = all_binary ? Form::kBinary : Form::kJson};
  for (const Json& output : *outputs) RETURN_IF_ERROR(ReadOutput(output, request, forms));
  return forms;
}

absl::StatusOr<OutputForms> ReadRawInferRequest(std::string body,
                                                const inference::ModelConfig& config,
                                                ModelInferRequest& request) {
  if (config.input_size() != 1 || std::ranges::count(config.input(0).dims(), -1) > 1) {
    return Error(Reason::kInvalidRequest,
                 "a body with no JSON needs a model with one input, of at most one dynamic size");
  }
  const inference::ModelInput& declared = config.input(0);
  ModelInferRequest::InferInputTensor& input = *request.add_inputs();
  input.set_name(declared.name());
  input.set_datatype(absl::StripPrefix(inference::DataType_Name(declared.data_type()), "TYPE_"));

  // A length that does not divide is left for the model to refuse.
  int64_t dynamic_size = std::ssize(body) / ByteSize(*DTypeOf(input.datatype()));
  for (const int64_t size : declared.dims()) dynamic_size /= std::max<int64_t>(size, 1);
  if (config.max_batch_size() > 0) input.add_shape(1);
  for (const int64_t size : declared.dims()) input.add_shape(size < 0 ? dynamic_size : size);
  request.add_raw_input_contents(std::move(body));
  return OutputForms{.otherwise = Form::kBinary};
}

absl::StatusOr<Response> WriteInferResponse(const inference::ModelInferResponse& response,
                                            const OutputForms& forms) {
  Json head = {{"model_name", response.model_name()}, {"model_version", response.model_version()}};
  if (!response.id().empty()) head["id"] = response.id();

  Response reply{.body = OpenObject(head) + ",\"outputs\":[", .may_compress = true};
  std::vector<std::string_view> binary;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto chosen = forms.by_name.find(response.outputs(i).name());
    const Form form = chosen == forms.by_name.end() ? forms.otherwise : chosen->second;
    const std::string_view raw = response.raw_output_contents(i);
    if (i > 0) reply.body += ',';
    RETURN_IF_ERROR(WriteOutput(response.outputs(i), raw, form, reply.body));
    if (form == Form::kBinary) binary.push_back(raw);
  }
  reply.body += "]}";
  if (!binary.empty()) {
    reply.content_type = "application/octet-stream";
    reply.headers[kJsonLengthHeader] = std::to_string(reply.body.size());
  }
  for (const std::string_view raw : binary) reply.body += raw;
  return reply;
}

}  // namespace opserve::http
