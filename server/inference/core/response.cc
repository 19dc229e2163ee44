#include "server/inference/core/response.h"

#include <algorithm>
#include <climits>

#include "server/errors/errors.h"
#include "server/inference/core/request.h"
#include "server/models/repository/datatypes.h"
#include "server/models/repository/ports.h"

namespace opserve::serving {
namespace {

// Protobuf's limit, less some bytes for names and shapes.
constexpr int64_t kMaxReplyBytes = INT_MAX - (int64_t{4} << 20);

// What a class takes at least: a length, and "0:0".
constexpr int64_t kMinClassBytes = 7;

absl::Status CheckFitsInReply(int64_t bytes) {
  if (bytes <= kMaxReplyBytes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the reply would hold {}, and a message must be under 2 GiB",
               FormatBytes(bytes));
}

absl::StatusOr<Dims> ShapeOf(const RequestedOutput& wanted, const TensorType& computed) {
  if (!wanted.is_reshaped && computed.dtype == wanted.port->type.dtype) return computed.shape;
  return OuterShape(*wanted.port, computed);
}

class ResponseMaker {
 public:
  ResponseMaker(bool has_batch_axis, Device& host, Response& response)
      : has_batch_axis_(has_batch_axis), host_(host), response_(response) {}

  absl::Status Add(const RequestedOutput& wanted, OutputPart part) {
    ASSIGN_OR_RETURN(Dims shape, ShapeOf(wanted, part.type));
    inference::ModelInferResponse::InferOutputTensor& output = *response_.head.add_outputs();
    Contents& contents = response_.contents.emplace_back();
    output.set_name(wanted.port->name);
    output.set_datatype(wanted.class_count > 0 ? "BYTES" : DatatypeName(part.type.dtype));
    if (wanted.class_count > 0) {
      ASSIGN_OR_RETURN(contents, Classify(wanted, part, shape));
    } else if (wanted.region) {
      RETURN_IF_ERROR(WriteShared(*wanted.region, part));
      auto& parameters = *output.mutable_parameters();
      parameters["shared_memory_region"].set_string_param(wanted.region->name);
      parameters["shared_memory_byte_size"].set_int64_param(part.type.byte_size());
    } else {
      contents = Contents(std::move(part));
    }
    output.mutable_shape()->Assign(shape.begin(), shape.end());
    bytes_ += contents.size();
    return CheckFitsInReply(bytes_);
  }

 private:
  absl::StatusOr<Contents> Classify(const RequestedOutput& wanted, const OutputPart& part,
                                    Dims& shape) const {
    const bool has_rows = has_batch_axis_ && !shape.empty();
    const int64_t rows = has_rows ? shape[0] : 1;
    const int64_t count =
        std::min(wanted.class_count, part.type.element_count() / std::max<int64_t>(rows, 1));
    shape = has_rows ? Dims{rows, count} : Dims{count};
    RETURN_IF_ERROR(CheckFitsInReply(bytes_ + rows * count * kMinClassBytes));
    if (count == 0) return Contents();
    ASSIGN_OR_RETURN(auto scores, Contents(part).OnHost(host_));
    ASSIGN_OR_RETURN(Classes classes, Classes::Rank(Tensor(part.type, std::move(scores)), rows,
                                                    count, wanted.port->labels));
    return Contents(std::move(classes));
  }

  absl::Status WriteShared(const Region& region, const OutputPart& part) const {
    const auto size = static_cast<size_t>(part.type.byte_size());
    if (part.whole.device().is_host()) {
      return region.Write({part.whole.data() + part.byte_offset, size});
    }
    ASSIGN_OR_RETURN(const auto copy, Contents(part).OnHost(host_));
    return region.Write({copy->data(), size});
  }

  const bool has_batch_axis_;
  Device& host_;
  Response& response_;
  int64_t bytes_ = 0;
};

}  // namespace

int64_t Contents::size() const {
  if (const auto* part = std::get_if<OutputPart>(&source_)) return part->type.byte_size();
  const auto* classes = std::get_if<Classes>(&source_);
  return classes != nullptr ? classes->byte_size() : 0;
}

absl::Status Contents::CopyTo(std::byte* target) const {
  if (const auto* part = std::get_if<OutputPart>(&source_)) {
    return part->whole.device().Download(part->whole.data() + part->byte_offset, target, size());
  }
  if (const auto* classes = std::get_if<Classes>(&source_)) classes->CopyTo(target);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Buffer>> Contents::OnHost(Device& host) const {
  // A slice is copied, or one slow reader would keep a whole batch in memory.
  if (const auto* part = std::get_if<OutputPart>(&source_);
      part != nullptr && part->whole.device().is_host() && part->whole.buffer()->size() == size()) {
    return part->whole.buffer();
  }
  ASSIGN_OR_RETURN(std::shared_ptr<Buffer> copy, host.Allocate(size()));
  RETURN_IF_ERROR(CopyTo(copy->data()));
  return std::shared_ptr<const Buffer>(std::move(copy));
}

int64_t Response::contents_bytes() const {
  int64_t bytes = 0;
  for (const Contents& each : contents) bytes += each.size();
  return bytes;
}

absl::StatusOr<Response> MakeResponse(const Request& request, std::span<const OutputPart> computed,
                                      const Signature& signature, Device& host) {
  Response response;
  ResponseMaker maker(signature.has_batch_axis, host, response);
  for (const RequestedOutput& output : request.outputs) {
    RETURN_IF_ERROR(
        About("output", output.port->name, maker.Add(output, computed[output.port->index])));
  }
  return response;
}

absl::StatusOr<inference::ModelInferResponse> ToMessage(Response response) {
  for (Contents& contents : response.contents) {
    std::string& raw = *response.head.add_raw_output_contents();
    raw.resize(contents.size());
    RETURN_IF_ERROR(contents.CopyTo(reinterpret_cast<std::byte*>(raw.data())));
    contents = Contents();
  }
  return std::move(response.head);
}

}  // namespace opserve::serving
