#include "server/import/onnx/model_file.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <climits>

#include "proto/wire/parsed_size.h"
#include "server/import/onnx/tensors.h"

namespace opserve::onnx_import {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::internal::WireFormatLite;
using Proto = onnx::TensorProto;

// A shorter field is parsed along with its neighbours.
constexpr int kLongFieldBytes = 16 << 10;
// Messages that lie deeper are left to protobuf, which limits its own recursion.
constexpr int kMaxDepth = 64;

struct Range {
  int64_t begin, end;

  int size() const { return static_cast<int>(end - begin); }
};

absl::Status Corrupt() {
  return Error(Reason::kInvalidFile, "it is not an ONNX model, or it is cut off or corrupt");
}

class RangeStream final : private io::CopyingInputStream {
 public:
  RangeStream(const ByteSource& file, Range range) : file_(file), rest_(range) {}

  io::ZeroCopyInputStream& bytes() { return adaptor_; }
  // Why the input gave out.
  absl::Status failure() const { return status_.ok() ? Corrupt() : status_; }
  const absl::Status& status() const { return status_; }

 private:
  int Read(void* buffer, int size) override {
    const int64_t offset = rest_.begin;
    size = Skip(size);
    status_.Update(
        file_.Read(offset, {static_cast<std::byte*>(buffer), static_cast<size_t>(size)}));
    return status_.ok() ? size : -1;
  }

  int Skip(int count) override {
    count = std::min(count, rest_.size());
    rest_.begin += count;
    return count;
  }

  const ByteSource& file_;
  Range rest_;
  absl::Status status_;
  io::CopyingInputStreamAdaptor adaptor_{this};
};

bool LeadsToWeights(const FieldDescriptor& field) {
  constexpr std::string_view kPath[] = {"onnx.ModelProto.graph", "onnx.GraphProto.initializer",
                                        "onnx.GraphProto.node",  "onnx.NodeProto.attribute",
                                        "onnx.AttributeProto.t", "onnx.AttributeProto.g"};
  return std::ranges::count(kPath, field.full_name()) > 0;
}

// Packed floats are the same bytes as raw data.
bool IsPayload(int field) {
  return field == Proto::kRawDataFieldNumber || field == Proto::kFloatDataFieldNumber ||
         field == Proto::kDoubleDataFieldNumber;
}

// Whether `field` holds all the elements of a tensor whose other fields are `rest`.
bool IsWholePayload(int field, const Proto& rest) {
  const int dtype = field == Proto::kFloatDataFieldNumber ? Proto::FLOAT : Proto::DOUBLE;
  return (field == Proto::kRawDataFieldNumber || rest.data_type() == dtype) &&
         rest.data_location() == Proto::DEFAULT && !rest.has_raw_data() &&
         rest.float_data().empty() && rest.double_data().empty();
}

void PointAt(Range payload, Proto& tensor) {
  tensor.set_data_location(Proto::EXTERNAL);
  tensor.clear_external_data();
  for (const auto& [key, number] : {std::pair<std::string_view, int64_t>(kInModelFile, 1),
                                    {"offset", payload.begin},
                                    {"length", payload.size()}}) {
    onnx::StringStringEntryProto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(std::to_string(number));
  }
}

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source) {}

  absl::Status Parse(Range range, Message& message, int depth = 0) {
    RETURN_IF_ERROR(source_.may_go_on());
    if (depth == kMaxDepth) return Merge(range, message);
    auto* const tensor = google::protobuf::DynamicCastMessage<Proto>(&message);
    std::vector<std::pair<int, Range>> payloads;
    RangeStream stream(source_.model, range);
    io::CodedInputStream input(&stream.bytes());
    const auto position = [&] { return range.begin + input.CurrentPosition(); };
    int64_t unparsed = range.begin;
    for (int64_t start = unparsed; start < range.end; start = position()) {
      const uint32_t tag = input.ReadTag();
      if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
        if (!WireFormatLite::SkipField(&input, tag)) return stream.failure();
        continue;
      }
      int length = 0;
      if (!input.ReadVarintSizeAsInt(&length) || !input.Skip(length)) return stream.failure();
      if (length < kLongFieldBytes) continue;
      const int number = WireFormatLite::GetTagFieldNumber(tag);
      const FieldDescriptor* field = message.GetDescriptor()->FindFieldByNumber(number);
      if (field == nullptr || !(tensor != nullptr ? IsPayload(number) : LeadsToWeights(*field))) {
        continue;
      }
      RETURN_IF_ERROR(Merge({std::exchange(unparsed, position()), start}, message));
      const Range contents{unparsed - length, unparsed};
      if (tensor != nullptr) {
        payloads.emplace_back(number, contents);
        continue;
      }
      const google::protobuf::Reflection& reflection = *message.GetReflection();
      RETURN_IF_ERROR(Parse(contents,
                            field->is_repeated() ? *reflection.AddMessage(&message, field)
                                                 : *reflection.MutableMessage(&message, field),
                            depth + 1));
    }
    RETURN_IF_ERROR(Merge({unparsed, range.end}, message));
    if (payloads.empty()) return absl::OkStatus();
    if (payloads.size() == 1 && IsWholePayload(payloads[0].first, *tensor)) {
      PointAt(payloads[0].second, *tensor);
      return absl::OkStatus();
    }
    message.Clear();
    return Merge(range, message);
  }

  absl::Status ExpectWeightsOf(const onnx::GraphProto& graph) {
    AddWeightsOf(graph);
    return source_.expect(expected_bytes_);
  }

 private:
  void AddWeightsOf(const onnx::GraphProto& graph) {
    const auto add = [&](const Proto& tensor) {
      if (tensor.data_location() != Proto::EXTERNAL) return;
      expected_bytes_ = std::min(expected_bytes_ + ByteSizeOf(tensor), INT64_MAX / 2);
    };
    std::ranges::for_each(graph.initializer(), add);
    for (const onnx::NodeProto& node : graph.node()) {
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        add(attribute.t());
        if (attribute.has_g()) AddWeightsOf(attribute.g());
      }
    }
  }

  absl::Status Merge(Range range, Message& message) {
    if (range.size() == 0) return absl::OkStatus();
    const int64_t parts = wire::EstimateParsedBytes(RangeStream(source_.model, range).bytes(),
                                                    *message.GetDescriptor());
    // The bytes may become a string and then a tensor. A list is copied as it grows.
    expected_bytes_ += parts + int64_t{2} * range.size();
    RETURN_IF_ERROR(source_.expect(expected_bytes_ + 2 * parts));
    RangeStream stream(source_.model, range);
    io::CodedInputStream input(&stream.bytes());
    const bool is_parsed = message.MergeFromCodedStream(&input) && input.ConsumedEntireMessage();
    return is_parsed ? stream.status() : stream.failure();
  }

  const Source& source_;
  int64_t expected_bytes_ = 0;
};

}  // namespace

absl::Status ParseModel(const Source& source, onnx::ModelProto& model) {
  constexpr std::string_view kPointerStart = "version https://git-lfs";
  ASSIGN_OR_RETURN(const std::string start, source.model.ReadString(0, kPointerStart.size()));
  if (start.empty()) return Error(Reason::kInvalidFile, "it is empty");
  if (start == kPointerStart) {
    return Error(Reason::kInvalidFile, "it is a Git LFS pointer; `git lfs pull` gets the model");
  }
  if (source.model.size() > INT_MAX) {
    return Error(Reason::kInvalidFile, "an ONNX file must be under 2 GiB");
  }
  Parser parser(source);
  RETURN_IF_ERROR(parser.Parse({0, source.model.size()}, model));
  // The opsets follow the graph, so a file that ends between the two still parses.
  if (!model.has_graph() || model.opset_import().empty()) return Corrupt();
  return parser.ExpectWeightsOf(model.graph());
}

}  // namespace opserve::onnx_import
