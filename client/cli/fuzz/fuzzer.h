// Tries random calls of one op against the reference, and shrinks the first that fails.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "client/cli/fuzz/trial.h"

namespace opserve::fuzz {

struct Options {
  std::string op;
  uint64_t seed = 0;
  int calls = 200;
  std::string dtype;   // Of the data. Empty is all that the op takes.
  bool plain = false;  // Whether the calls are drawn in Manner::kPlain.
  ToleranceFlags tolerance;
};

struct Finding {
  Call call;
  Trial trial;
};

struct Report {
  std::string backend;
  int compared = 0;  // Legal calls, with the one that failed.
  int uncompared = 0;
  std::string why_uncompared;  // The last of them.
  int illegal = 0;
  std::map<std::string, int> kernels;  // In how many of the compared calls each ran.
  std::optional<Finding> first, shrunk;
};

// Told how many calls have been compared, and the last of them.
using Progress = std::function<void(int, const Trial&)>;

// `backend` is the client's default one, which may be empty. Throws client::Error, also if it could
// compare no call.
Report Fuzz(const client::Client& client, const std::string& backend, const Options& options,
            const Progress& progress);

}  // namespace opserve::fuzz
