#include "server/inference/core/request.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/core/any_rank.h"
#include "proto/wire/convert.h"
#include "server/errors/errors.h"
#include "server/models/repository/datatypes.h"

namespace opserve::serving {
namespace {

using inference::InferTensorContents;
using inference::ModelInferRequest;
using Input = ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidRequest, format, std::forward<Args>(args)...);
}

// 0 if it is absent.
absl::StatusOr<uint64_t> ReadCount(const Parameters& parameters, std::string_view name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return Invalid("the parameter {:?} must be an integer that is not negative", name);
}

absl::StatusOr<std::optional<Region>> ReadRegion(const Parameters& parameters,
                                                 const OwnRegions& shared_memory) {
  const auto name = parameters.find("shared_memory_region");
  if (name == parameters.end()) return std::nullopt;
  ASSIGN_OR_RETURN(const uint64_t offset, ReadCount(parameters, "shared_memory_offset"));
  ASSIGN_OR_RETURN(const uint64_t size, ReadCount(parameters, "shared_memory_byte_size"));
  ASSIGN_OR_RETURN(
      Region region,
      shared_memory.all.Find(shared_memory.owner, name->second.string_param(), offset, size));
  return std::optional(std::move(region));
}

absl::StatusOr<const Port*> FindPort(std::string_view role, const std::vector<Port>& ports,
                                     const PlacesByName& places, const std::string& name) {
  if (const auto place = places.find(name); place != places.end()) return &ports[place->second];
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return Invalid("the model has no {0} {1:?}; its {0}s are {2}", role, name, names);
}

template <typename T>
const auto& FieldFor(const InferTensorContents& contents) {
  if constexpr (std::is_same_v<T, bool>) {
    return contents.bool_contents();
  } else if constexpr (std::is_same_v<T, double>) {
    return contents.fp64_contents();
  } else if constexpr (!std::is_integral_v<T>) {
    return contents.fp32_contents();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return contents.int64_contents();
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return contents.uint64_contents();
  } else if constexpr (std::is_signed_v<T>) {
    return contents.int_contents();
  } else {
    return contents.uint_contents();
  }
}

absl::StatusOr<Tensor> FromValues(const TensorType& type, const InferTensorContents& contents,
                                  Device& host) {
  if (IsFloat16Bit(type.dtype) && type.element_count() > 0) {
    return Invalid("{} must be sent as raw bytes", DatatypeName(type.dtype));
  }
  return VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) -> absl::StatusOr<Tensor> {
    const auto& values = FieldFor<T>(contents);
    if (values.size() != type.element_count()) {
      return Error(Reason::kShapeMismatch, "its shape needs {} values of {}, got {}",
                   type.element_count(), DatatypeName(type.dtype), values.size());
    }
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host));
    T* next = tensor.elements<T>().data();
    for (const auto value : values) {
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        if (!std::in_range<T>(value))
          return Invalid("{} is out of the range of {}", value, DatatypeName(type.dtype));
      }
      *next++ = static_cast<T>(value);
    }
    return tensor;
  });
}

// Triton would take the first row's for all of them.
absl::StatusOr<Tensor> SoleValue(const Tensor& rows, Device& host) {
  const std::span<const std::byte> bytes(rows.data(), rows.type().byte_size());
  const size_t width = ByteSize(rows.dtype());
  if (!std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width))) {
    return Invalid("the model takes it as a scalar, so all its rows must have the same value");
  }
  ASSIGN_OR_RETURN(Tensor scalar, Tensor::Allocate({rows.dtype(), {}}, host));
  std::ranges::copy(bytes.first(width), scalar.data());
  return scalar;
}

absl::Status CheckSize(const TensorType& type, uint64_t bytes) {
  if (std::cmp_equal(bytes, type.byte_size())) return absl::OkStatus();
  return Error(Reason::kShapeMismatch, "its shape and datatype need {} bytes, got {}",
               type.byte_size(), bytes);
}

class InputReader {
 public:
  InputReader(const ModelInferRequest& message, std::vector<std::shared_ptr<Buffer>> raw_inputs,
              const Signature& signature, const OwnRegions& shared_memory, Device& host)
      : message_(message),
        raw_inputs_(std::move(raw_inputs)),
        signature_(signature),
        shared_memory_(shared_memory),
        host_(host) {}

  absl::StatusOr<std::vector<Tensor>> ReadAll() {
    std::vector<std::optional<Tensor>> given(signature_.inputs.size());
    for (const Input& input : message_.inputs()) {
      ASSIGN_OR_RETURN(const Port* port,
                       FindPort("input", signature_.inputs, signature_.input_places, input.name()));
      if (given[port->index]) return Invalid("input {:?} is given twice", input.name());
      ASSIGN_OR_RETURN(given[port->index], About("input", input.name(), Read(input, *port)));
      if (!port->is_repeated_scalar) continue;
      ASSIGN_OR_RETURN(given[port->index],
                       About("input", input.name(), SoleValue(*given[port->index], host_)));
    }
    ASSIGN_OR_RETURN(std::vector<Tensor> tensors, CompleteInputs(signature_, std::move(given)));
    if (raw_count_ < message_.raw_input_contents_size()) {
      return Invalid("raw_input_contents has {} entries for {} inputs",
                     message_.raw_input_contents_size(), raw_count_);
    }
    return tensors;
  }

  // Whether the caller sent a scalar as the network has it, and not as Triton shows it.
  bool saw_bare_scalar() const { return saw_bare_scalar_; }

 private:
  // As the network sees it, but a repeated scalar still has its rows.
  absl::StatusOr<TensorType> TypeOf(const Input& input, const Port& port) {
    if (input.datatype() != DatatypeName(port.type.dtype)) {
      return Error(Reason::kDtypeMismatch, "its datatype must be {}, got {:?}",
                   DatatypeName(port.type.dtype), input.datatype());
    }
    TensorType type{port.type.dtype, {input.shape().begin(), input.shape().end()}};
    RETURN_IF_ERROR(ValidateType(type));
    if (signature_.has_batch_axis && HasAnyRank(port.type.shape) && type.rank() == 0) {
      return Error(Reason::kShapeMismatch, "it needs a batch axis, got a scalar");
    }
    if (Admits(port.type.shape, type.shape)) {
      if (!port.is_repeated_scalar) {
        type.shape = Reshape(type.shape, port.type.shape, port.inner_shape);
      }
    } else if (port.is_wrapped_scalar && !port.is_repeated_scalar &&
               MayEqual(type.shape, port.inner_shape)) {
      saw_bare_scalar_ = true;
    } else {
      return Error(Reason::kShapeMismatch, "its shape must be {}, got {}", port.type.shape,
                   type.shape);
    }
    if (signature_.max_rows) RETURN_IF_ERROR(CheckRows(type.dim(0)));
    return type;
  }

  absl::Status CheckRows(int64_t rows) {
    if (rows < 1 || rows > *signature_.max_rows) {
      return Error(Reason::kShapeMismatch,
                   "its batch size must be from 1 to max_batch_size, {}, got {}",
                   *signature_.max_rows, rows);
    }
    if (rows_.value_or(rows) != rows) {
      return Error(Reason::kShapeMismatch, "its batch size is {}, but another input's is {}", rows,
                   *rows_);
    }
    rows_ = rows;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(const Input& input, const Port& port) {
    ASSIGN_OR_RETURN(const TensorType type, TypeOf(input, port));
    ASSIGN_OR_RETURN(const auto region, ReadRegion(input.parameters(), shared_memory_));
    if (!region && raw_inputs_.empty() && message_.raw_input_contents().empty()) {
      return FromValues(type, input.contents(), host_);
    }
    if (input.contents().ByteSizeLong() > 0) {
      return Invalid("it cannot have `contents` beside raw or shared bytes");
    }
    ASSIGN_OR_RETURN(Tensor tensor, region ? FromRegion(type, *region) : FromRaw(type));
    wire::NormalizeBools(tensor);
    return tensor;
  }

  absl::StatusOr<Tensor> FromRegion(const TensorType& type, const Region& region) const {
    RETURN_IF_ERROR(CheckSize(type, region.byte_size));
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host_));
    RETURN_IF_ERROR(region.Read({tensor.data(), region.byte_size}));
    return tensor;
  }

  absl::StatusOr<Tensor> FromRaw(const TensorType& type) {
    if (raw_count_ < std::ssize(raw_inputs_)) {
      std::shared_ptr<Buffer> buffer = std::move(raw_inputs_[raw_count_++]);
      RETURN_IF_ERROR(CheckSize(type, buffer->size()));
      return Tensor(type, std::move(buffer));
    }
    if (raw_count_ >= message_.raw_input_contents_size()) {
      return Invalid("raw_input_contents has no entry for it");
    }
    const std::string& raw = message_.raw_input_contents(raw_count_++);
    RETURN_IF_ERROR(CheckSize(type, raw.size()));
    ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host_));
    std::ranges::copy(std::as_bytes(std::span(raw)), tensor.data());
    return tensor;
  }

  const ModelInferRequest& message_;
  std::vector<std::shared_ptr<Buffer>> raw_inputs_;
  const Signature& signature_;
  const OwnRegions& shared_memory_;
  Device& host_;

  int raw_count_ = 0;
  std::optional<int64_t> rows_;
  bool saw_bare_scalar_ = false;
};

absl::StatusOr<RequestedOutput> ReadOutput(const Parameters& parameters, const Port* port,
                                           const OwnRegions& shared_memory) {
  RequestedOutput output{port};
  ASSIGN_OR_RETURN(const uint64_t class_count, ReadCount(parameters, "classification"));
  output.class_count = std::min<uint64_t>(class_count, INT64_MAX);
  ASSIGN_OR_RETURN(output.region, ReadRegion(parameters, shared_memory));
  if (output.region && class_count > 0) return Invalid("classes cannot go to shared memory");
  return output;
}

absl::StatusOr<std::vector<RequestedOutput>> ReadOutputs(const ModelInferRequest& message,
                                                         const Signature& signature,
                                                         const OwnRegions& shared_memory) {
  std::vector<RequestedOutput> outputs;
  absl::flat_hash_set<const Port*> asked;
  for (const ModelInferRequest::InferRequestedOutputTensor& wanted : message.outputs()) {
    ASSIGN_OR_RETURN(const Port* port,
                     FindPort("output", signature.outputs, signature.output_places, wanted.name()));
    if (!asked.insert(port).second) {
      return Invalid("output {:?} is asked for twice", wanted.name());
    }
    ASSIGN_OR_RETURN(
        RequestedOutput output,
        About("output", wanted.name(), ReadOutput(wanted.parameters(), port, shared_memory)));
    outputs.push_back(std::move(output));
  }
  if (outputs.empty()) {
    for (const Port& port : signature.outputs) outputs.push_back({&port});
  }
  // Triton's order, which callers that read by position count on.
  std::ranges::sort(outputs, {}, [](const RequestedOutput& output) {
    return std::string_view(output.port->name);
  });
  return outputs;
}

}  // namespace

absl::StatusOr<Request> ReadRequest(const ModelInferRequest& message,
                                    std::vector<std::shared_ptr<Buffer>> raw_inputs,
                                    const Signature& signature, const OwnRegions& shared_memory,
                                    Device& host) {
  Request request;
  ASSIGN_OR_RETURN(request.urgency.priority, ReadCount(message.parameters(), "priority"));
  ASSIGN_OR_RETURN(request.urgency.timeout_microseconds,
                   ReadCount(message.parameters(), "timeout"));
  if (message.parameters().contains("seed")) {
    ASSIGN_OR_RETURN(request.seed, ReadCount(message.parameters(), "seed"));
  }
  ASSIGN_OR_RETURN(request.outputs, ReadOutputs(message, signature, shared_memory));
  InputReader reader(message, std::move(raw_inputs), signature, shared_memory, host);
  ASSIGN_OR_RETURN(request.inputs, reader.ReadAll());
  for (RequestedOutput& output : request.outputs) {
    output.is_reshaped = !(reader.saw_bare_scalar() && output.port->is_wrapped_scalar);
  }
  return request;
}

}  // namespace opserve::serving
