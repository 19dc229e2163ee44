#include "server/import/mindir/model_file.h"

#include <algorithm>
#include <climits>

#include "kernels/ops/onnx/dtypes.h"

namespace opserve::mindir_import {
namespace {

constexpr std::string_view kWeightFields[] = {
    "opserve.mindspore_files.Model.graph",       "opserve.mindspore_files.Graph.parameters",
    "opserve.mindspore_files.Graph.nodes",       "opserve.mindspore_files.Node.attributes",
    "opserve.mindspore_files.Attribute.tensors", "opserve.mindspore_files.Tensor.elements"};

bool PointAt(int /*field*/, model_import::Range payload, google::protobuf::Message& message) {
  auto& tensor = google::protobuf::DynamicCastMessage<file::Tensor>(message);
  if (HasElements(tensor)) return false;
  tensor.mutable_external_data()->set_offset(payload.begin);
  tensor.mutable_external_data()->set_length(payload.size());
  return true;
}

}  // namespace

absl::Status CheckIsPlain(const ByteSource& file) {
  RETURN_IF_ERROR(model_import::CheckHasContents(file));
  // One for each of MindSpore's ciphers: AES-GCM, AES-CBC and SM4-CBC.
  constexpr std::string_view kMagics[] = {"\xd8\x5e\x3a\x7f", "\xd9\x5e\x3a\x7f",
                                          "\xda\x5e\x3a\x7f"};
  ASSIGN_OR_RETURN(const std::string start, file.ReadString(0, 4));
  if (std::ranges::count(kMagics, start) == 0) return absl::OkStatus();
  return Error(Reason::kInvalidFile, "it is encrypted; save it again without enc_key");
}

absl::Status ParseModel(const Source& source, model_import::MemoryForecast& forecast,
                        file::Model& model) {
  RETURN_IF_ERROR(CheckIsPlain(source.model));
  if (source.model.size() > INT_MAX) {
    return Error(Reason::kInvalidFile, "a MindIR file must be under 2 GiB");
  }
  const model_import::MessageFormat format{
      kWeightFields, PointAt,
      Error(Reason::kInvalidFile, "it is not a MindIR model, or it is cut off or corrupt")};
  model_import::MessageReader reader(source.model, format, source, forecast);
  RETURN_IF_ERROR(reader.Parse({0, source.model.size()}, model));
  if (model.producer() != "MindSpore" || !model.has_graph()) return format.corrupt;
  if (model.release().starts_with("0.") || model.release().starts_with("1.")) {
    return Error(Reason::kInvalidFile,
                 "it is from MindSpore {:?}; export it again with release 2.0 or later",
                 model.release());
  }
  // This follows the graphs, so a file that ends between the two still parses.
  if (!model.has_is_little_endian()) return format.corrupt;
  if (model.is_little_endian()) return absl::OkStatus();
  return Error(Reason::kInvalidFile, "its numbers are big-endian");
}

std::optional<DType> DTypeNumbered(int64_t number) {
  switch (number) {
    case 14: return DType::kComplex64;
    case 15: return DType::kComplex128;
    case 17: return DType::kFloat64;
    default: return ops::onnx::DTypeNumbered(number);
  }
}

std::string ElementTypeName(int64_t number) {
  switch (number) {
    case 8: return "string";
    case 18: return "qint4x2";
    default: return fmt::format("element type {}", number);
  }
}

absl::StatusOr<model_import::Extent> ElementsOf(const file::Tensor& tensor, const Source& source) {
  if (tensor.has_external_data()) {
    const file::Tensor::ExternalData& data = tensor.external_data();
    ASSIGN_OR_RETURN(ByteSource bytes, data.location().empty()
                                           ? source.model
                                           : model_import::FindFile(data.location(), source));
    return model_import::ExtentOf(std::move(bytes), data.location(), data.offset(), data.length());
  }
  const std::string_view elements = tensor.elements();
  return model_import::Extent{elements, 0, std::ssize(elements)};
}

}  // namespace opserve::mindir_import
