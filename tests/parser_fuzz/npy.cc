// A .npy file. What it holds must survive being written and read again.

#include "kernels/core/npy.h"

#include <absl/log/check.h>

#include <algorithm>
#include <sstream>

#include "tests/parser_fuzz/bytes.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

constexpr size_t kLengthOffset = 8;

std::span<const std::byte> ContentsOf(const Tensor& tensor) {
  return {tensor.data(), static_cast<size_t>(tensor.type().byte_size())};
}

}  // namespace

absl::Status Read(std::string_view input) {
  std::istringstream file{std::string(input)};
  ASSIGN_OR_RETURN(const Tensor tensor, ReadNpy(file));
  std::stringstream copy;
  WriteNpy(tensor.type(), ContentsOf(tensor), copy);
  const absl::StatusOr<Tensor> again = ReadNpy(copy);
  CHECK_OK(again);
  CHECK(again->type() == tensor.type());
  CHECK(std::ranges::equal(ContentsOf(*again), ContentsOf(tensor)));
  return absl::OkStatus();
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const DType dtype : kAllDTypes) {
    for (const Dims& shape : {Dims{}, Dims{0, 2}, Dims{2, 1, 3}}) {
      const TensorType type{dtype, shape};
      std::ostringstream file;
      WriteNpy(type, std::vector(type.byte_size(), std::byte{1}), file);
      seeds.push_back(file.str());
    }
  }
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L)}";
  seeds.push_back("\x93NUMPY\2\1" + BytesOf(static_cast<uint32_t>(header.size())) + header +
                  "aabbccddeeff");
  return seeds;
}

void Mutate(std::string& input, Mutator& mutator) {
  if (input.starts_with("\x93NUMPY\1")) {
    MutateHeader<uint16_t>(input, kLengthOffset, mutator);
  } else {
    MutateHeader<uint32_t>(input, kLengthOffset, mutator);
  }
}

}  // namespace opserve::fuzzers
