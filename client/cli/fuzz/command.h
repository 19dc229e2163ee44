// `opserve fuzz`
#pragma once

#include <string>

#include "client/cli/context.h"
#include "client/cli/fuzz/fuzzer.h"

namespace opserve::client::cli {

struct FuzzCommand {
  fuzz::Options options;
  std::string repro_dir = ".";
  std::string keep_dir;  // For the calls that agree. Empty to keep none.

  ExitCode Execute(Context& context) const;
};

}  // namespace opserve::client::cli
