// A safetensors file, of which every tensor is read.

#include "client/workload/safetensors.h"

#include <absl/log/check.h>
#include <sys/mman.h>
#include <unistd.h>

#include "opserve/error.h"
#include "tests/parser_fuzz/bytes.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {
namespace {

// The reader takes only a path.
std::string PathOfFileHolding(std::string_view contents) {
  static const int file = memfd_create("safetensors", 0);
  CHECK_EQ(ftruncate(file, 0), 0);
  CHECK_EQ(pwrite(file, contents.data(), contents.size(), 0), std::ssize(contents));
  return "/proc/self/fd/" + std::to_string(file);
}

std::string FileOf(const std::string& header, size_t data_bytes) {
  return BytesOf(uint64_t{header.size()}) + header + std::string(data_bytes, '\2');
}

}  // namespace

absl::Status Read(std::string_view input) {
  try {
    const client::workload::Safetensors file(PathOfFileHolding(input));
    size_t bytes = 0;
    for (const std::string& name : file.Names()) bytes += file.Read(name).bytes().size();
    CHECK_LT(bytes, input.size()) << "tensors overlap";
    return absl::OkStatus();
  } catch (const client::Error& error) {
    CHECK_EQ(error.reason(), "INVALID_FILE") << error.what();
    return absl::InvalidArgumentError(error.what());
  }
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = FilesUnder("tests/client/lib/files", ".safetensors");
  seeds.push_back(FileOf(R"({"a":{"dtype":"BOOL","shape":[2,2],"data_offsets":[0,4]}})", 4));
  seeds.push_back(FileOf(R"({"a":{"dtype":"F32","shape":[0,3],"data_offsets":[0,0]},)"
                         R"("b":{"dtype":"I16","shape":[],"data_offsets":[0,2]},)"
                         R"("__metadata__":{"format":"pt"}})",
                         2));
  return seeds;
}

void Mutate(std::string& input, Mutator& mutator) { MutateHeader<uint64_t>(input, 0, mutator); }

}  // namespace opserve::fuzzers
