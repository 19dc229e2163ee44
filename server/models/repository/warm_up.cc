#include "server/models/repository/warm_up.h"

#include <algorithm>

#include "kernels/core/any_rank.h"
#include "kernels/core/init.h"
#include "proto/wire/convert.h"
#include "server/errors/errors.h"
#include "server/models/repository/datatypes.h"
#include "server/models/repository/ports.h"

namespace opserve::serving {
namespace {

using Sample = inference::ModelWarmup;

bool IsRequired(const Port& input) { return !input.default_value; }

// The required ones, in the network's order. Dynamic sizes other than the rows are 1, and an
// input of any rank is a vector.
Types SmallestInputs(const Signature& signature, int64_t rows) {
  Types types(std::ranges::count_if(signature.inputs, IsRequired));
  for (const Port& port : signature.inputs) {
    if (!IsRequired(port)) continue;
    TensorType& type = types[port.index] = {port.type.dtype, port.inner_shape};
    if (signature.has_batch_axis && !port.is_repeated_scalar) type.shape[0] = rows;
    std::ranges::replace_if(type.shape, [](int64_t size) { return size < 0; }, 1);
  }
  return types;
}

// Whether the rows are all that a request can choose.
bool HasFixedShapes(const Signature& signature) {
  return std::ranges::all_of(signature.inputs, [&](const Port& port) {
    return !HasAnyRank(port.type.shape) &&
           std::ranges::count(port.type.shape, kDynamic) == (signature.has_batch_axis ? 1 : 0);
  });
}

// Other failures may come from the made-up inputs.
bool EndsLoad(const absl::Status& status) {
  return absl::IsCancelled(status) || absl::IsDeadlineExceeded(status) ||
         HasReason(status, Reason::kDeviceLost) || HasReason(status, Reason::kOutOfMemory);
}

absl::Status RunOnZeros(const Model& model, Device& host, const RequestContext& request_context) {
  const Signature& signature = model.signature();
  const Types types = SmallestInputs(signature, 1);
  absl::Status compiled =
      model.takes_plain_inputs() ? model.Compile(types, 1, request_context) : absl::OkStatus();
  RETURN_IF_ERROR(request_context.Check());
  // kInvalidRequest says that shapes depend on data, so that only a run can compile.
  if (!compiled.ok() && !HasReason(compiled, Reason::kInvalidRequest)) {
    if (!HasFixedShapes(signature)) return absl::OkStatus();
    const Types largest = SmallestInputs(signature, model.config().max_batch_size());
    return model.Compile(largest, 1, request_context).ok() ? absl::OkStatus() : compiled;
  }
  std::vector<Tensor> inputs;
  for (const TensorType& type : types) {
    ASSIGN_OR_RETURN(Tensor zeros, Initialize({.kind = "zero"}, type, host));
    inputs.push_back(std::move(zeros));
  }
  const absl::Status ran = model.RunDirectly(std::move(inputs), request_context);
  return EndsLoad(ran) ? ran : absl::OkStatus();
}

absl::Status CompilePreferredBatches(const Model& model, const RequestContext& request_context) {
  const Signature& signature = model.signature();
  if (!model.takes_plain_inputs() || !signature.has_batch_axis || signature.inputs.empty() ||
      !HasFixedShapes(signature)) {
    return absl::OkStatus();
  }
  for (const int32_t count : model.config().dynamic_batching().preferred_batch_size()) {
    RETURN_IF_ERROR(request_context.Check());
    // Requests that cannot run together run one by one.
    model.Compile(SmallestInputs(signature, 1), count, request_context).IgnoreError();
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> MakeInput(const Port& port, const Sample::Input& input,
                                 std::optional<int64_t> rows, const ModelFiles& files,
                                 Device& host) {
  TensorType type{port.type.dtype, {input.dims().begin(), input.dims().end()}};
  if (rows) type.shape.insert(type.shape.begin(), *rows);
  RETURN_IF_ERROR(ValidateType(type));
  if (input.data_type() != ConfigTypeOf(type.dtype) || !Admits(port.type.shape, type.shape)) {
    return Error(Reason::kInvalidFile, "it must be {}, got {} of shape {}", port.type,
                 inference::DataType_Name(input.data_type()), type.shape);
  }
  if (port.is_repeated_scalar) {
    type.shape.clear();
    rows.reset();
  } else {
    type.shape = Reshape(type.shape, port.type.shape, port.inner_shape);
  }
  if (!input.has_input_data_file()) {
    // Random integers would be indices out of range.
    const bool is_random = input.random_data() && IsFloat(type.dtype);
    return Initialize({.kind = is_random ? "uniform" : "zero"}, type, host);
  }

  ASSIGN_OR_RETURN(const ByteSource file,
                   files.Open(std::filesystem::path("warmup") / input.input_data_file()));
  const int64_t row_bytes = type.byte_size() / rows.value_or(1);
  if (file.size() < row_bytes) {
    return Error(Reason::kInvalidFile, "it needs {} bytes, and {:?} has {}", row_bytes,
                 input.input_data_file(), file.size());
  }
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host));
  for (int64_t row = 0; row < rows.value_or(1); ++row) {
    RETURN_IF_ERROR(
        file.Read(0, {tensor.data() + row * row_bytes, static_cast<size_t>(row_bytes)}));
  }
  wire::NormalizeBools(tensor);
  return tensor;
}

absl::Status RunSample(const Model& model, const Sample& sample, const ModelFiles& files,
                       Device& host, const RequestContext& request_context) {
  std::optional<int64_t> rows;
  if (model.signature().has_batch_axis) {
    rows = model.is_stateful() ? 1 : std::max(sample.batch_size(), 1U);
  }
  std::vector<std::optional<Tensor>> given(model.signature().inputs.size());
  for (const Port& port : model.signature().inputs) {
    const auto found = sample.inputs().find(port.name);
    if (found == sample.inputs().end()) continue;
    ASSIGN_OR_RETURN(given[port.index],
                     About("input", port.name, MakeInput(port, found->second, rows, files, host)));
  }
  ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                   InputCollector::CompleteInputs(model.signature(), std::move(given)));
  for (uint32_t run = 0; run < std::max(sample.count(), 1U); ++run) {
    RETURN_IF_ERROR(model.RunDirectly(inputs, request_context));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WarmUp(const Model& model, const ModelFiles& files, Device& host,
                    const RequestContext& request_context) {
  RETURN_IF_ERROR(RunOnZeros(model, host, request_context));
  RETURN_IF_ERROR(CompilePreferredBatches(model, request_context));
  for (const Sample& sample : model.config().model_warmup()) {
    RETURN_IF_ERROR(About("model_warmup", sample.name(),
                          RunSample(model, sample, files, host, request_context)));
  }
  return absl::OkStatus();
}

}  // namespace opserve::serving
