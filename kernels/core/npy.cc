#include "kernels/core/npy.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

namespace opserve {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMaxHeaderBytes = int64_t{1} << 20;
constexpr int64_t kHeaderAlignment = 64;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidFile, format, std::forward<Args>(args)...);
}

absl::Status CannotRead(const std::filesystem::path& path, int error) {
  return Invalid("{}: cannot read it: {}", path.string(), std::generic_category().message(error));
}

// NumPy's code for a dtype, without the byte order: "f4".
std::string TypeCode(DType dtype) {
  if (dtype == DType::kBool) return "b1";
  const char kind = IsComplex(dtype)         ? 'c'
                    : IsFloat(dtype)         ? 'f'
                    : IsSignedInteger(dtype) ? 'i'
                                             : 'u';
  return fmt::format("{}{}", kind, ByteSize(dtype));
}

absl::StatusOr<DType> DTypeOfCode(std::string_view code) {
  for (const DType dtype : kAllDTypes) {
    if (dtype != DType::kBFloat16 && code == TypeCode(dtype)) return dtype;
  }
  static constexpr std::pair<char, std::string_view> kOtherKinds[] = {
      {'O', "object"},   {'c', "long complex"}, {'U', "string"}, {'S', "byte string"},
      {'M', "datetime"}, {'m', "timedelta"},    {'V', "void"},   {'f', "long double"}};
  for (const auto& [kind, name] : kOtherKinds) {
    if (code.starts_with(kind)) return Invalid("{} arrays ({:?}) are not supported", name, code);
  }
  return Invalid("the dtype {:?} is not supported", code);
}

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

// Parses the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Header> Parse() {
    std::vector<std::string_view> keys;
    if (!Consume("{")) return Malformed();
    while (!Consume("}")) {
      ASSIGN_OR_RETURN(keys.emplace_back(), Quoted());
      if (!Consume(":")) return Malformed();
      RETURN_IF_ERROR(ParseValue(keys.back()));
      Consume(",");
    }
    for (const std::string_view key : {"descr", "fortran_order", "shape"}) {
      if (std::ranges::count(keys, key) != 1) return Invalid("the header needs one {:?}", key);
    }
    return header_;
  }

 private:
  absl::Status ParseValue(std::string_view key) {
    if (key == "descr") return ParseDType();
    if (key == "shape") return ParseShape();
    if (key != "fortran_order") return Invalid("the header has the unknown key {:?}", key);
    header_.fortran_order = Consume("True");
    return header_.fortran_order || Consume("False") ? absl::OkStatus() : Malformed();
  }

  absl::Status ParseDType() {
    if (Consume("[")) return Invalid("structured arrays are not supported");
    ASSIGN_OR_RETURN(std::string_view code, Quoted());
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    ASSIGN_OR_RETURN(header_.type.dtype, DTypeOfCode(code));
    return absl::OkStatus();
  }

  absl::Status ParseShape() {
    if (!Consume("(")) return Malformed();
    ASSIGN_OR_RETURN(const std::string_view sizes, Until(')'));
    for (std::string_view size : absl::StrSplit(sizes, ',', absl::SkipWhitespace())) {
      size = absl::StripSuffix(absl::StripAsciiWhitespace(size), "L");  // Python 2's long.
      if (!absl::SimpleAtoi(size, &header_.type.shape.emplace_back())) {
        return Invalid("the size {:?} is not an integer, or overflows", size);
      }
    }
    const absl::Status valid = ValidateType(header_.type);
    return valid.ok() ? valid : Invalid("{}", valid.message());
  }

  bool Consume(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  absl::StatusOr<std::string_view> Until(char end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) return Malformed();
    return std::exchange(rest_, rest_.substr(length + 1)).substr(0, length);
  }

  absl::StatusOr<std::string_view> Quoted() {
    if (Consume("'")) return Until('\'');
    if (Consume("\"")) return Until('"');
    return Malformed();
  }

  absl::Status Malformed() const {
    return Invalid("the header is malformed at {:?}", rest_.substr(0, 20));
  }

  std::string_view rest_;
  Header header_;
};

absl::Status ReadExactly(std::istream& stream, void* target, int64_t bytes, std::string_view part) {
  if (stream.read(static_cast<char*>(target), bytes)) return absl::OkStatus();
  return Invalid("the file is cut off in its {}", part);
}

absl::StatusOr<Header> ReadHeader(std::istream& stream) {
  std::string magic(kMagic.size(), '\0');
  if (!stream.read(magic.data(), std::ssize(magic)) || magic != kMagic) {
    return Invalid("it is not a .npy file{}",
                   magic.starts_with("PK") ? " but a zip archive, such as .npz" : "");
  }
  uint8_t version[2] = {};
  RETURN_IF_ERROR(ReadExactly(stream, version, 2, "header"));
  if (version[0] < 1 || version[0] > 3) {
    return Invalid("the .npy version must be 1 to 3, got {}.{}", version[0], version[1]);
  }
  uint32_t length = 0;
  RETURN_IF_ERROR(ReadExactly(stream, &length, version[0] == 1 ? 2 : 4, "header"));
  if (length > kMaxHeaderBytes) {
    return Invalid("the header takes {}, and the limit is {}", FormatBytes(length),
                   FormatBytes(kMaxHeaderBytes));
  }
  std::string text(length, '\0');
  RETURN_IF_ERROR(ReadExactly(stream, text.data(), length, "header"));
  return HeaderParser(text).Parse();
}

absl::Status CheckRemainingBytes(std::istream& stream, const TensorType& type) {
  const std::streampos start = stream.tellg();
  const int64_t remaining = stream.seekg(0, std::ios::end).tellg() - start;
  if (!stream.seekg(start)) return Invalid("it must be a regular file");
  if (remaining == type.byte_size()) return absl::OkStatus();
  return Invalid("the file is {}: {} needs {} bytes after the header, and it has {}",
                 remaining < type.byte_size() ? "cut off" : "too long", type, type.byte_size(),
                 remaining);
}

absl::StatusOr<Tensor> ToRowMajor(const Tensor& column_major) {
  const TensorType& type = column_major.type();
  ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type));
  const int64_t width = ByteSize(type.dtype);
  Dims strides(type.rank(), width), index(type.rank(), 0);
  for (int axis = 1; axis < type.rank(); ++axis) {
    strides[axis] = strides[axis - 1] * type.shape[axis - 1];
  }
  for (int64_t to = 0, from = 0, end = type.byte_size(); to < end; to += width) {
    std::memcpy(result.data() + to, column_major.data() + from, width);
    for (int axis = type.rank() - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++index[axis] < type.shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

void WriteHeader(const TensorType& type, std::ostream& stream) {
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 ByteSize(type.dtype) == 1 ? '|' : '<', TypeCode(type.dtype),
                                 fmt::join(type.shape, ", "), type.rank() == 1 ? "," : "");
  constexpr int64_t kPreambleBytes = kMagic.size() + 4;  // Then the version and the length.
  const int64_t length =
      RoundUp(kPreambleBytes + std::ssize(text) + 1, kHeaderAlignment) - kPreambleBytes;
  text.resize(length - 1, ' ');
  stream << kMagic << '\1' << '\0' << static_cast<char>(length) << static_cast<char>(length >> 8)
         << text << '\n';
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(std::istream& stream) {
  ASSIGN_OR_RETURN(const Header header, ReadHeader(stream));
  RETURN_IF_ERROR(CheckRemainingBytes(stream, header.type));
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(header.type));
  const std::span<std::byte> bytes(tensor.data(), header.type.byte_size());
  RETURN_IF_ERROR(ReadExactly(stream, bytes.data(), std::ssize(bytes), "values"));

  if (header.big_endian) {
    const size_t width = ByteSize(PartOf(tensor.dtype()));
    for (size_t at = 0; at < bytes.size(); at += width) {
      std::ranges::reverse(bytes.subspan(at, width));
    }
  }
  if (tensor.dtype() == DType::kBool) {
    for (uint8_t& value : tensor.elements<uint8_t>()) value = value != 0;
  }
  if (header.fortran_order) return ToRowMajor(tensor);
  return tensor;
}

void WriteNpy(const TensorType& type, std::span<const std::byte> contents, std::ostream& stream) {
  const char* const bytes = reinterpret_cast<const char*>(contents.data());
  if (type.dtype != DType::kBFloat16) {
    WriteHeader(type, stream);
    stream.write(bytes, std::ssize(contents));
    return;
  }
  // A bfloat16 is the upper half of the equal float32.
  WriteHeader(type.WithDType(DType::kFloat32), stream);
  for (size_t at = 0; at < contents.size(); at += 2) {
    const char widened[] = {0, 0, bytes[at], bytes[at + 1]};
    stream.write(widened, sizeof(widened));
  }
}

absl::StatusOr<Tensor> ReadNpyFile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return CannotRead(path, EISDIR);
  std::ifstream stream(path, std::ios::binary);
  if (!stream) return CannotRead(path, errno);
  absl::StatusOr<Tensor> tensor = ReadNpy(stream);
  if (!tensor.ok()) return WithContext(tensor.status(), path.string());
  return tensor;
}

}  // namespace opserve
