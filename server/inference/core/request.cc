#include "server/inference/core/request.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "proto/wire/convert.h"
#include "server/errors/errors.h"
#include "server/models/repository/datatypes.h"
#include "server/models/repository/ports.h"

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

absl::StatusOr<bool> ReadFlag(const Parameters& parameters, std::string_view name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return false;
  if (found->second.has_bool_param()) return found->second.bool_param();
  return Invalid("the parameter {:?} must be true or false", name);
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
    for (const Input& input : message_.inputs()) {
      ASSIGN_OR_RETURN(const Port* port, FindInput(signature_, input.name()));
      if (inputs_.Has(*port)) return Invalid("input {:?} is given twice", input.name());
      ASSIGN_OR_RETURN(Tensor tensor, About("input", input.name(), Read(input, *port)));
      RETURN_IF_ERROR(About("input", input.name(), inputs_.Add(*port, std::move(tensor))));
    }
    ASSIGN_OR_RETURN(std::vector<Tensor> tensors, inputs_.Finish());
    if (raw_count_ < message_.raw_input_contents_size()) {
      return Invalid("raw_input_contents has {} entries for {} inputs",
                     message_.raw_input_contents_size(), raw_count_);
    }
    return tensors;
  }

  bool saw_bare_scalar() const { return inputs_.saw_bare_scalar(); }

 private:
  absl::StatusOr<Tensor> Read(const Input& input, const Port& port) {
    if (input.datatype() != DatatypeName(port.type.dtype)) {
      return Error(Reason::kDtypeMismatch, "its datatype must be {}, got {:?}",
                   DatatypeName(port.type.dtype), input.datatype());
    }
    ASSIGN_OR_RETURN(const TensorType type,
                     inputs_.InnerType(port, {input.shape().begin(), input.shape().end()}));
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

  InputCollector inputs_{signature_, host_};
  int raw_count_ = 0;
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
    ASSIGN_OR_RETURN(const Port* port, FindOutput(signature, wanted.name()));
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

absl::StatusOr<SequenceTag> ReadSequenceTag(const ModelInferRequest& message) {
  const Parameters& parameters = message.parameters();
  SequenceTag tag;
  if (parameters.empty()) return tag;
  const auto id = parameters.find("sequence_id");
  if (id == parameters.end() || !id->second.has_string_param()) {
    ASSIGN_OR_RETURN(tag.id, ReadCount(parameters, "sequence_id"));
  } else if (id->second.string_param().size() <= SequenceTag::kMaxIdBytes) {
    tag.id = id->second.string_param();
  } else {
    return Invalid("a sequence_id may have up to {} bytes, got {}", SequenceTag::kMaxIdBytes,
                   id->second.string_param().size());
  }
  ASSIGN_OR_RETURN(tag.is_start, ReadFlag(parameters, "sequence_start"));
  ASSIGN_OR_RETURN(tag.is_end, ReadFlag(parameters, "sequence_end"));
  return tag;
}

absl::StatusOr<Request> ReadRequest(const ModelInferRequest& message,
                                    std::vector<std::shared_ptr<Buffer>> raw_inputs,
                                    const Signature& signature, const OwnRegions& shared_memory,
                                    Device& host) {
  Request request;
  ASSIGN_OR_RETURN(request.terms.urgency.priority, ReadCount(message.parameters(), "priority"));
  ASSIGN_OR_RETURN(request.terms.urgency.timeout_microseconds,
                   ReadCount(message.parameters(), "timeout"));
  if (message.parameters().contains("seed")) {
    ASSIGN_OR_RETURN(request.terms.seed, ReadCount(message.parameters(), "seed"));
  }
  ASSIGN_OR_RETURN(request.terms.sequence, ReadSequenceTag(message));
  ASSIGN_OR_RETURN(request.outputs, ReadOutputs(message, signature, shared_memory));
  InputReader reader(message, std::move(raw_inputs), signature, shared_memory, host);
  ASSIGN_OR_RETURN(request.inputs, reader.ReadAll());
  for (RequestedOutput& output : request.outputs) {
    output.is_reshaped = !(reader.saw_bare_scalar() && output.port->is_wrapped_scalar);
  }
  return request;
}

}  // namespace opserve::serving
