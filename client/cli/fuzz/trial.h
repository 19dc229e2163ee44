// Runs one call on a back end and on the reference.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "client/cli/fuzz/draft.h"
#include "opserve/client.h"
#include "opserve/comparison.h"

namespace opserve::fuzz {

struct Trial {
  enum class Outcome {
    kIllegal,     // The reference refuses it.
    kUncompared,  // The back end declines it, or runs the very kernel that the reference does.
    kAgreed,
    kFailed,
    kServerLost,  // While the back end ran it.
  };

  Outcome outcome = Outcome::kIllegal;
  std::string message;            // Why, unless it agreed.
  std::set<std::string> kernels;  // "MaxPool on cpu: plugin pools: max_2d"
  client::Reproducer test;        // The call, with the reference's outputs.
};

// Each takes the place of what follows from the dtype and the call.
struct ToleranceFlags {
  std::optional<double> rtol, atol;
};

// The call as a network, with its inputs. They are x, x1 and so on, and its outputs y, y1 and so
// on.
client::Reproducer TestOf(const Call& call);

// The back end and the precision are the client's defaults. Throws what is no fault of the call's.
Trial Try(const client::Client& client, const Call& call, const ToleranceFlags& flags);

}  // namespace opserve::fuzz
