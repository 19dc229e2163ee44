// The body of an inference over REST. A NUL stands for the header that says where its JSON ends.
// It goes to a model that returns its inputs, and the reply must be JSON that we read ourselves.

#include <absl/log/check.h>
#include <absl/strings/str_split.h>

#include "server/inference/core/request.h"
#include "server/inference/core/response.h"
#include "server/inference/rest/infer_codec.h"
#include "server/models/repository/datatypes.h"
#include "server/quota/quota.h"
#include "server/transport/http/json_document.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

using inference::ModelInferRequest;

// Has an input and an output for each input of `request` that names a dtype.
serving::Signature SignatureFor(const ModelInferRequest& request) {
  serving::Signature signature;
  for (const ModelInferRequest::InferInputTensor& input : request.inputs()) {
    const auto dtype = std::ranges::find(kRealDTypes, input.datatype(), serving::DatatypeName);
    if (dtype == kRealDTypes.end()) continue;
    const Dims shape(2, kDynamic);
    signature.input_places.emplace(input.name(), signature.inputs.size());
    signature.inputs.push_back({input.name(), signature.inputs.size(), {*dtype, shape}, shape});
  }
  signature.outputs = signature.inputs;
  signature.output_places = signature.input_places;
  signature.max_rows = 8;
  return signature;
}

std::vector<serving::OutputPart> Echo(const serving::Request& request) {
  std::vector<serving::OutputPart> outputs;
  outputs.reserve(request.inputs.size());
  for (const Tensor& input : request.inputs) outputs.push_back({input.type(), input});
  return outputs;
}

http::Account UnlimitedAccount() {
  static Quota& quota = *new Quota(INT64_MAX, "bytes", "");
  return {quota, INT64_MAX, UnmeteredHost(), ""};
}

}  // namespace

absl::Status Read(std::string_view input) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(input, absl::MaxSplits('\0', 1));
  http::Account account = UnlimitedAccount();
  http::InferRequest read;
  RETURN_IF_ERROR(http::ReadInferRequest(parts.first, parts.second, account, read));
  const serving::Signature signature = SignatureFor(read.message);
  const serving::SharedMemory regions(/*is_allowed=*/false);
  ASSIGN_OR_RETURN(const serving::Request request,
                   serving::ReadRequest(read.message, std::move(read.raw_inputs), signature,
                                        {regions, ""}, account.host()));
  ASSIGN_OR_RETURN(serving::Response response,
                   serving::MakeResponse(request, Echo(request), signature, account.host()));
  ASSIGN_OR_RETURN(const http::Response reply,
                   http::WriteInferResponse(std::move(response), read, account));
  std::string text = reply.body.Join();
  const auto length = reply.headers.find(http::kJsonLengthHeader);
  if (length != reply.headers.end()) text.resize(std::stoul(length->second));
  CHECK_OK(http::ParseObject(text, account)) << text;
  return absl::OkStatus();
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const DType dtype : kRealDTypes) {
    const std::string input =
        fmt::format(R"("name":"x","datatype":"{}","shape":[1,2])", serving::DatatypeName(dtype));
    const char* data = dtype == DType::kBool ? "true,false" : IsFloat(dtype) ? "-1.5,NaN" : "0,127";
    seeds.push_back(fmt::format(R"({{"id":"a","inputs":[{{{},"data":[[{}]]}}]}})", input, data));
    seeds.push_back(fmt::format(
        R"({{"inputs":[{{{},"parameters":{{"binary_data_size":{}}}}}],)"
        R"("outputs":[{{"name":"x","parameters":{{"binary_data":false,"classification":1}}}}],)"
        R"("parameters":{{"priority":1,"timeout":5,"binary_data_output":true}}}}{}{})",
        input, 2 * ByteSize(dtype), '\0', std::string(2 * ByteSize(dtype), 'z')));
  }
  return seeds;
}

// Blind changes mostly break the syntax, so half of them are to one value of the JSON.
void Mutate(std::string& input, Mutator& mutator) {
  constexpr const char* kValues[] = {"null",      "true",         "0",
                                     "2",         "-1",           "0.5",
                                     "1e39",      "4294967296",   "18446744073709551615",
                                     "[]",        "[0,0]",        "[[1],2]",
                                     "{}",        R"("")",        R"("y")",
                                     R"("INT8")", R"("Infinity")"};
  const size_t end = std::min(input.find('\0'), input.size());
  http::Account account = UnlimitedAccount();
  absl::StatusOr<http::Document> body =
      http::ParseObject(std::string_view(input).substr(0, end), account);
  if (!body.ok() || body->root.empty() || mutator.OneIn(2)) return mutator.MutateBytes(input);
  http::Json* value = &body->root;
  do {
    value = &*std::next(value->begin(), static_cast<int>(mutator.Below(value->size())));
  } while (value->is_structured() && !value->empty() && !mutator.OneIn(6));
  if (value->is_array() && !value->empty() && mutator.OneIn(2)) {
    value->push_back(http::Json(value->back()));
  } else {
    *value = http::Json::parse(mutator.Pick(kValues));
  }
  input.replace(0, end, http::Dump(body->root));
}

}  // namespace opserve::fuzzers
