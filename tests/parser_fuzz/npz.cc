// A .npz archive, of which every array is read.

#include "client/workload/npz.h"

#include <absl/log/check.h>

#include "opserve/error.h"
#include "tests/parser_fuzz/bytes.h"
#include "tests/parser_fuzz/target.h"

namespace opserve::fuzzers {

absl::Status Read(std::string_view input) {
  try {
    client::workload::ParseNpz(input);
    return absl::OkStatus();
  } catch (const client::Error& error) {
    CHECK_EQ(error.reason(), "INVALID_FILE") << error.what();
    return absl::InvalidArgumentError(error.what());
  }
}

std::vector<std::string> Seeds() { return FilesUnder("tests/client/lib/files", ".npz"); }

void Mutate(std::string& input, Mutator& mutator) { mutator.MutateBytes(input); }

}  // namespace opserve::fuzzers
