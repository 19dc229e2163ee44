#include "client/workload/safetensors.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <ranges>

#include "client/lib/bridge.h"
#include "client/workload/files.h"
#include "kernels/core/any_rank.h"

namespace opserve::client::workload {
namespace {

using internal::InContext;
using internal::Throw;
using Entry = Safetensors::Entry;
using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

std::string ReadHeader(std::istream& stream) {
  std::array<char, sizeof(uint64_t)> start{};
  if (!stream.read(start.data(), start.size()) || stream.peek() == EOF) {
    Throw(Reason::kInvalidFile, "the file is cut off in its header");
  }
  const auto length = std::bit_cast<uint64_t>(start);
  if (length > kMaxHeaderBytes || stream.peek() != '{') {
    const std::string_view text(start.data(), start.size());
    Throw(Reason::kInvalidFile, "it is not a safetensors file{}",
          text.starts_with("PK\3\4") ? " but a zip archive, such as a PyTorch checkpoint"
          : text == "version "       ? " but a Git LFS pointer to one"
                                     : ", which starts with a JSON header of at most 100 MB");
  }
  std::string header(length, '\0');
  if (!stream.read(header.data(), std::ssize(header))) {
    Throw(Reason::kInvalidFile, "the file is cut off in its header");
  }
  return header;
}

std::vector<int64_t> Counts(const Json& entry, const std::string& key) {
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_count)) {
    Throw(Reason::kInvalidFile, "{} must be a list of integers from 0 to 2^63 - 1", key);
  }
  return list->get<std::vector<int64_t>>();
}

Entry ParseEntry(const Json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) {
    Throw(Reason::kInvalidFile, R"(dtype must be a name such as "F32")");
  }
  const std::vector<int64_t> offsets = Counts(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    Throw(Reason::kInvalidFile, "data_offsets must be a start and an end, got {}", offsets);
  }
  return {dtype->get<std::string>(), Counts(entry, "shape"), offsets[0], offsets[1]};
}

std::map<std::string, Entry> ParseHeader(const std::string& text) {
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) Throw(Reason::kInvalidFile, "its header is not valid JSON");
  std::map<std::string, Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    entries[name] = InContext(fmt::format("tensor {:?}", name), [&] { return ParseEntry(entry); });
  }
  return entries;
}

// The format has each byte after the header belong to exactly one tensor.
void CheckOffsets(const std::map<std::string, Entry>& entries, int64_t data_bytes) {
  std::set<std::tuple<int64_t, int64_t, std::string_view>> in_order;
  for (const auto& [name, entry] : entries) in_order.emplace(entry.begin, entry.end, name);
  int64_t covered = 0;
  for (const auto& [begin, end, name] : in_order) {
    if (begin != covered) {
      Throw(Reason::kInvalidFile, "tensor {:?} {}: its data_offsets start at {}, not {}", name,
            begin < covered ? "overlaps another" : "comes after a gap", begin, covered);
    }
    covered = end;
  }
  if (covered != data_bytes) {
    Throw(Reason::kInvalidFile, "the file is {}: its tensors need {} bytes, and it has {}",
          data_bytes < covered ? "cut off" : "too long", covered, data_bytes);
  }
}

opserve::DType DTypeOfCode(std::string_view code) {
  using enum opserve::DType;
  static constexpr std::pair<std::string_view, opserve::DType> kCodes[] = {
      {"BOOL", kBool},     {"I8", kInt8},     {"I16", kInt16},  {"I32", kInt32},  {"I64", kInt64},
      {"U8", kUint8},      {"U16", kUint16},  {"U32", kUint32}, {"U64", kUint64}, {"F16", kFloat16},
      {"BF16", kBFloat16}, {"F32", kFloat32}, {"F64", kFloat64}};
  for (const auto& [known, dtype] : kCodes) {
    if (code == known) return dtype;
  }
  Throw(Reason::kInvalidFile, "the dtype {:?} is not supported", code);
}

Array ReadTensor(const Entry& entry, std::istream& stream) {
  const opserve::TensorType type{DTypeOfCode(entry.dtype),
                                 {entry.shape.begin(), entry.shape.end()}};
  if (const absl::Status valid = ValidateType(type); !valid.ok()) {
    Throw(Reason::kInvalidFile, "{}", valid.message());
  }
  if (type.byte_size() != entry.end - entry.begin) {
    Throw(Reason::kInvalidFile, "{} needs {} bytes, but its data_offsets span {}", type,
          type.byte_size(), entry.end - entry.begin);
  }
  const opserve::Tensor tensor = internal::Unwrap(opserve::Tensor::Allocate(type));
  if (!stream.read(reinterpret_cast<char*>(tensor.data()), type.byte_size())) {
    Throw(Reason::kInvalidFile, "the file is cut off");
  }
  if (type.dtype == opserve::DType::kBool) {
    for (uint8_t& value : tensor.elements<uint8_t>()) value = value != 0;
  }
  return internal::FromCore(tensor);
}

}  // namespace

Safetensors::Safetensors(std::filesystem::path path) : path_(std::move(path)) {
  InContext(path_.string(), [&] {
    std::ifstream stream = OpenFile(path_);
    entries_ = ParseHeader(ReadHeader(stream));
    data_start_ = stream.tellg();
    CheckOffsets(entries_, int64_t{stream.seekg(0, std::ios::end).tellg()} - data_start_);
  });
}

std::set<std::string> Safetensors::Names() const {
  const auto names = std::views::keys(entries_);
  return {names.begin(), names.end()};
}

Array Safetensors::Read(const std::string& name) const {
  if (!Has(name)) Throw(Reason::kInvalidFile, "{}: it has no tensor {:?}", path_.string(), name);
  const Entry& entry = entries_.at(name);
  return InContext(fmt::format("{}: tensor {:?}", path_.string(), name), [&] {
    std::ifstream stream = OpenFile(path_);
    return ReadTensor(entry, stream.seekg(data_start_ + entry.begin));
  });
}

Array Safetensors::Read(const std::string& name, const TensorType& declared) const {
  Array array = Read(name);
  if (array.type().dtype != declared.dtype || !Admits(declared.shape, array.type().shape)) {
    Throw(Reason::kInvalidFile, "{}: tensor {:?} is {}, but the network declares {}",
          path_.string(), name, ToString(array.type()), ToString(declared));
  }
  return array;
}

}  // namespace opserve::client::workload
