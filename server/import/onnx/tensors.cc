#include "server/import/onnx/tensors.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>

#include "kernels/ops/onnx/dtypes.h"
#include "server/import/common/extents.h"
#include "server/import/onnx/model_file.h"

namespace opserve::onnx_import {
namespace {

using model_import::Extent;
using model_import::Source;
using Proto = onnx::TensorProto;

absl::StatusOr<TensorType> TypeOf(int number,
                                  const google::protobuf::RepeatedField<int64_t>& dims) {
  const std::optional<NarrowInteger> narrow = NarrowIntegerNumbered(number);
  const std::optional<DType> dtype = narrow ? narrow->holder : ops::onnx::DTypeNumbered(number);
  if (!dtype) return Error(Reason::kInvalidFile, "it cannot be {}", ElementTypeName(number));
  TensorType type{*dtype, {dims.begin(), dims.end()}};
  RETURN_IF_ERROR(ValidateType(type));
  return type;
}

absl::StatusOr<Extent> ExternalBytes(const Proto& proto, uint64_t needed, const Source& source) {
  std::string location;
  bool is_in_model = false;
  uint64_t offset = 0, length = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    is_in_model |= entry.key() == kInModelFile;
    uint64_t* number = entry.key() == "offset"   ? &offset
                       : entry.key() == "length" ? &length
                                                 : nullptr;
    if (number != nullptr && !absl::SimpleAtoi(entry.value(), number)) {
      return Error(Reason::kInvalidFile, "the {} of its external data is {:?}, not a byte count",
                   entry.key(), entry.value());
    }
  }
  ASSIGN_OR_RETURN(ByteSource file,
                   is_in_model ? source.model : model_import::FindFile(location, source));
  return model_import::ExtentOf(std::move(file), location, offset, length == 0 ? needed : length);
}

// A narrow element lies in the low bits of a wider number.
template <typename T>
absl::StatusOr<Tensor> FromNumbers(const TensorType& type,
                                   const google::protobuf::RepeatedField<T>& numbers,
                                   const Source& source) {
  if (numbers.size() != type.element_count()) {
    return Error(Reason::kInvalidFile, "{} needs {} values, got {}", type, type.element_count(),
                 numbers.size());
  }
  ASSIGN_OR_RETURN(Tensor tensor, source.allocate(type));
  std::byte* next = tensor.data();
  for (T number : numbers) {
    if (type.dtype == DType::kBool) number = number != 0;
    next = std::copy_n(reinterpret_cast<const std::byte*>(&number), ByteSize(type.dtype), next);
  }
  return tensor;
}

absl::StatusOr<Tensor> ReadAs(const TensorType& type, const Proto& proto, const Source& source) {
  if (proto.data_location() == Proto::EXTERNAL) {
    ASSIGN_OR_RETURN(const Extent bytes, ExternalBytes(proto, type.byte_size(), source));
    return ReadElements(type, {bytes}, source);
  }
  if (const std::string_view raw = proto.raw_data(); !raw.empty()) {
    return ReadElements(type, {Extent{raw, 0, std::ssize(raw)}}, source);
  }
  switch (type.dtype) {
    case DType::kFloat32: return FromNumbers(type, proto.float_data(), source);
    case DType::kFloat64: return FromNumbers(type, proto.double_data(), source);
    case DType::kInt64: return FromNumbers(type, proto.int64_data(), source);
    case DType::kUint32:
    case DType::kUint64: return FromNumbers(type, proto.uint64_data(), source);
    default: return FromNumbers(type, proto.int32_data(), source);
  }
}

// The first element of a byte is in its lowest bits.
void Unpack(std::span<const uint8_t> bytes, NarrowInteger narrow, std::span<uint8_t> elements) {
  const int mask = (1 << narrow.bits) - 1;
  const int sign = IsSignedInteger(narrow.holder) ? 1 << (narrow.bits - 1) : 0;
  auto next = elements.begin();
  for (const uint8_t byte : bytes) {
    for (int shift = 0; shift < 8 && next != elements.end(); shift += narrow.bits) {
      *next++ = static_cast<uint8_t>(((byte >> shift & mask) ^ sign) - sign);
    }
  }
}

}  // namespace

std::optional<NarrowInteger> NarrowIntegerNumbered(int64_t number) {
  switch (number) {
    case Proto::INT4: return NarrowInteger{DType::kInt8, 4};
    case Proto::UINT4: return NarrowInteger{DType::kUint8, 4};
    case Proto::INT2: return NarrowInteger{DType::kInt8, 2};
    case Proto::UINT2: return NarrowInteger{DType::kUint8, 2};
    default: return std::nullopt;
  }
}

std::string ElementTypeName(int64_t number) {
  if (number < 0 || number > Proto::DataType_MAX) return fmt::format("element type {}", number);
  return absl::AsciiStrToLower(Proto::DataType_Name(static_cast<int>(number)));
}

int64_t ByteSizeOf(const Proto& proto) {
  const absl::StatusOr<TensorType> type = TypeOf(proto.data_type(), proto.dims());
  return type.ok() ? type->byte_size() : 0;
}

absl::StatusOr<Tensor> ReadTensor(const Proto& proto, const Source& source) {
  ASSIGN_OR_RETURN(const TensorType type, TypeOf(proto.data_type(), proto.dims()));
  if (proto.has_segment()) return Error(Reason::kInvalidFile, "it is only a segment of a tensor");
  const std::optional<NarrowInteger> narrow = NarrowIntegerNumbered(proto.data_type());
  if (!narrow) return ReadAs(type, proto, source);
  const TensorType bytes{DType::kUint8, {CeilDiv(type.element_count() * narrow->bits, 8)}};
  const absl::StatusOr<Tensor> packed = ReadAs(bytes, proto, source);
  if (!packed.ok()) {
    return WithContext(packed.status(),
                       fmt::format("packed {}", ElementTypeName(proto.data_type())));
  }
  ASSIGN_OR_RETURN(Tensor tensor, source.allocate(type));
  Unpack(packed->elements<uint8_t>(), *narrow, tensor.elements<uint8_t>());
  return tensor;
}

absl::StatusOr<Tensor> ReadTensor(const onnx::SparseTensorProto& proto, const Source& source) {
  ASSIGN_OR_RETURN(const TensorType type, TypeOf(proto.values().data_type(), proto.dims()));
  ASSIGN_OR_RETURN(const Tensor values, ReadTensor(proto.values(), source));
  ASSIGN_OR_RETURN(const Tensor indices, ReadTensor(proto.indices(), source));
  const int64_t count = values.type().element_count(), width = ByteSize(type.dtype);
  const bool is_flat = indices.shape() == Dims{count};
  if (indices.dtype() != DType::kInt64 ||
      (!is_flat && indices.shape() != Dims{count, type.rank()})) {
    return Error(Reason::kInvalidFile, "its indices must be int64[{0}] or int64[{0},{1}], got {2}",
                 count, type.rank(), indices.type());
  }
  ASSIGN_OR_RETURN(Tensor dense, source.allocate(type));
  std::fill_n(dense.data(), type.byte_size(), std::byte{0});
  const Dims sizes = is_flat ? Dims{type.element_count()} : type.shape;
  const int64_t* index = indices.elements<int64_t>().data();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size) {
        return Error(Reason::kInvalidFile, "its index {} lies outside {}", *index, type);
      }
      position = position * size + *index++;
    }
    std::copy_n(values.data() + i * width, width, dense.data() + position * width);
  }
  return dense;
}

}  // namespace opserve::onnx_import
