#include "server/import/onnx/model_file.h"

#include <algorithm>
#include <climits>

#include "server/import/common/message_reader.h"
#include "server/import/onnx/tensors.h"

namespace opserve::onnx_import {
namespace {

using Proto = onnx::TensorProto;

// Packed floats are the same bytes as raw data.
constexpr std::string_view kWeightFields[] = {
    "onnx.ModelProto.graph",     "onnx.GraphProto.initializer", "onnx.GraphProto.node",
    "onnx.NodeProto.attribute",  "onnx.AttributeProto.t",       "onnx.AttributeProto.g",
    "onnx.TensorProto.raw_data", "onnx.TensorProto.float_data", "onnx.TensorProto.double_data"};

// Whether `field` holds all the elements of a tensor whose other fields are `rest`.
bool IsWholePayload(int field, const Proto& rest) {
  const int dtype = field == Proto::kFloatDataFieldNumber ? Proto::FLOAT : Proto::DOUBLE;
  return (field == Proto::kRawDataFieldNumber || rest.data_type() == dtype) &&
         rest.data_location() == Proto::DEFAULT && !rest.has_raw_data() &&
         rest.float_data().empty() && rest.double_data().empty();
}

bool PointAt(int field, model_import::Range payload, google::protobuf::Message& message) {
  auto& tensor = google::protobuf::DynamicCastMessage<Proto>(message);
  if (!IsWholePayload(field, tensor)) return false;
  tensor.set_data_location(Proto::EXTERNAL);
  tensor.clear_external_data();
  for (const auto& [key, number] : {std::pair<std::string_view, int64_t>(kInModelFile, 1),
                                    {"offset", payload.begin},
                                    {"length", payload.size()}}) {
    onnx::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(std::to_string(number));
  }
  return true;
}

void AddWeightBytes(const onnx::GraphProto& graph, int64_t& bytes) {
  const auto add = [&](const Proto& tensor) {
    if (tensor.data_location() != Proto::EXTERNAL) return;
    bytes = std::min(bytes + ByteSizeOf(tensor), INT64_MAX / 2);
  };
  std::ranges::for_each(graph.initializer(), add);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      add(attribute.t());
      if (attribute.has_g()) AddWeightBytes(attribute.g(), bytes);
    }
  }
}

}  // namespace

absl::Status ParseModel(const model_import::Source& source, onnx::ModelProto& model) {
  RETURN_IF_ERROR(model_import::CheckHasContents(source.model));
  if (source.model.size() > INT_MAX) {
    return Error(Reason::kInvalidFile, "an ONNX file must be under 2 GiB");
  }
  const model_import::MessageFormat format{
      kWeightFields, PointAt,
      Error(Reason::kInvalidFile, "it is not an ONNX model, or it is cut off or corrupt")};
  model_import::MemoryForecast forecast(source);
  model_import::MessageReader reader(source.model, format, source, forecast);
  RETURN_IF_ERROR(reader.Parse({0, source.model.size()}, model));
  // The opsets follow the graph, so a file that ends between the two still parses.
  if (!model.has_graph() || model.opset_import().empty()) return format.corrupt;
  int64_t weight_bytes = 0;
  AddWeightBytes(model.graph(), weight_bytes);
  return forecast.Add(weight_bytes);
}

}  // namespace opserve::onnx_import
