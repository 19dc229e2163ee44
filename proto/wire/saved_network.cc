#include "proto/wire/saved_network.h"

#include <absl/crc/crc32c.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <string>

#include "proto/wire/convert.h"

namespace opserve::wire {
namespace {

using Append = absl::FunctionRef<absl::Status(std::string_view)>;

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie");

constexpr std::array<char, 8> kMagic = {'O', 'P', 'S', 'E', 'R', 'V', 'E', '\0'};
constexpr uint32_t kFormatVersion = 2;

struct Preamble {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
};
static_assert(sizeof(Preamble) == 12);

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

v1::Network Describe(const NetworkSpec& spec) {
  v1::Network proto;
  for (const NamedType& input : spec.inputs) ToProto(input, *proto.add_inputs());
  for (const auto& [name, tensor] : spec.parameters) {
    ToProto(NamedType{name, tensor.type()}, *proto.add_parameters());
  }
  for (const NodeSpec& node : spec.nodes) ToProto(node, *proto.add_nodes());
  proto.mutable_outputs()->Assign(spec.outputs.begin(), spec.outputs.end());
  for (const NamedType& type : spec.output_types) ToProto(type, *proto.add_output_types());
  return proto;
}

absl::Status Corrupt() { return Error(Reason::kInvalidFile, "it is cut off or corrupt"); }

// Reads the parts of a file in turn, up to its checksum.
class Reader {
 public:
  Reader(int64_t size, ReadAt read) : read_(read), end_(size - kChecksumBytes) {}

  int64_t bytes_left() const { return end_ - at_; }

  // Comes first. Gives the format's version, once the checksum has vouched for the file.
  absl::StatusOr<uint32_t> Begin() {
    ASSIGN_OR_RETURN(const std::string magic, ReadString(0, sizeof kMagic));
    if (magic != BytesOf(kMagic)) return Error(Reason::kInvalidFile, "it is not a saved network");
    ASSIGN_OR_RETURN(const auto preamble, Take<Preamble>());
    if (preamble.version < 1 || preamble.version > kFormatVersion) {
      return Error(Reason::kInvalidFile,
                   "its format has version {}, and this release reads up to {}", preamble.version,
                   kFormatVersion);
    }
    constexpr int64_t kPartBytes = 1 << 20;
    absl::crc32c_t checksum(0);
    for (int64_t at = 0; at < end_; at += kPartBytes) {
      ASSIGN_OR_RETURN(const std::string part, ReadString(at, std::min(kPartBytes, end_ - at)));
      checksum = absl::ExtendCrc32c(checksum, part);
    }
    ASSIGN_OR_RETURN(const std::string stored, ReadString(end_, kChecksumBytes));
    if (stored != BytesOf(static_cast<uint32_t>(checksum))) return Corrupt();
    return preamble.version;
  }

  absl::Status Take(std::span<std::byte> to) {
    if (std::ssize(to) > bytes_left()) return Corrupt();
    return read_(std::exchange(at_, at_ + std::ssize(to)), to);
  }

  template <typename T>
  absl::StatusOr<T> Take() {
    T value;
    RETURN_IF_ERROR(Take(std::as_writable_bytes(std::span(&value, 1))));
    return value;
  }

  // A length, and then a message.
  absl::Status TakeMessage(google::protobuf::MessageLite& message) {
    ASSIGN_OR_RETURN(const uint32_t length, Take<uint32_t>());
    if (length > bytes_left()) return Corrupt();
    std::string bytes(length, '\0');
    RETURN_IF_ERROR(Take(std::as_writable_bytes(std::span(bytes))));
    return message.ParseFromString(bytes) ? absl::OkStatus() : Corrupt();
  }

 private:
  static constexpr int64_t kChecksumBytes = sizeof(uint32_t);

  // Fewer than `count` where the file ends sooner.
  absl::StatusOr<std::string> ReadString(int64_t offset, int64_t count) const {
    std::string bytes(std::min(count, end_ + kChecksumBytes - offset), '\0');
    RETURN_IF_ERROR(read_(offset, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }

  const ReadAt read_;
  const int64_t end_;
  int64_t at_ = 0;
};

absl::Status AppendMessage(const google::protobuf::MessageLite& message, Append append) {
  std::string bytes;
  if (!message.SerializeToString(&bytes)) {
    return Error(Reason::kLimitExceeded, "the network's description must be under 2 GiB");
  }
  RETURN_IF_ERROR(append(BytesOf(static_cast<uint32_t>(bytes.size()))));
  return append(bytes);
}

absl::StatusOr<Tensor> TakeParameter(const v1::Tensor& proto, Reader& file, Device& host,
                                     Device::Reservation* reserved) {
  ASSIGN_OR_RETURN(const TensorType type, TypeOf(proto));
  if (type.byte_size() > file.bytes_left()) return Corrupt();
  if (reserved != nullptr) reserved->ShrinkTo(file.bytes_left() - type.byte_size());
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, host));
  RETURN_IF_ERROR(file.Take({tensor.data(), static_cast<size_t>(type.byte_size())}));
  NormalizeBools(tensor);
  return tensor;
}

}  // namespace

absl::Status WriteSavedNetwork(const NetworkSpec& spec, const v1::RunOptions& options,
                               Append append) {
  absl::crc32c_t checksum(0);
  const auto add = [&](std::string_view bytes) {
    checksum = absl::ExtendCrc32c(checksum, bytes);
    return append(bytes);
  };
  RETURN_IF_ERROR(add(BytesOf(Preamble())));
  RETURN_IF_ERROR(AppendMessage(Describe(spec), add));
  RETURN_IF_ERROR(AppendMessage(options, add));
  for (const auto& [name, parameter] : spec.parameters) {
    ASSIGN_OR_RETURN(const Tensor tensor, parameter.WithContents());
    const auto size = static_cast<size_t>(tensor.type().byte_size());
    RETURN_IF_ERROR(add({reinterpret_cast<const char*>(tensor.data()), size}));
  }
  return append(BytesOf(static_cast<uint32_t>(checksum)));
}

absl::StatusOr<SavedNetwork> ReadSavedNetwork(int64_t size, ReadAt read, Device& host,
                                              Device::Reservation* reserved) {
  Reader file(size, read);
  ASSIGN_OR_RETURN(const uint32_t version, file.Begin());
  v1::Network proto;
  RETURN_IF_ERROR(file.TakeMessage(proto));
  v1::RunOptions options;
  if (version >= 2) RETURN_IF_ERROR(file.TakeMessage(options));
  ASSIGN_OR_RETURN(NetworkSpec spec, StructureOf(proto));
  for (const v1::Tensor& parameter : proto.parameters()) {
    absl::StatusOr<Tensor> tensor = TakeParameter(parameter, file, host, reserved);
    if (!tensor.ok()) {
      return WithContext(tensor.status(), fmt::format("parameter {:?}", parameter.name()));
    }
    spec.parameters.push_back({parameter.name(), *std::move(tensor)});
  }
  if (file.bytes_left() > 0) return Corrupt();
  return SavedNetwork{std::move(spec), std::move(options)};
}

}  // namespace opserve::wire
