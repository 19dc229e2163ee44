// How a queue takes turns between clients. It is served by rounds, and within a round in order of
// arrival. Each client has at most one request in a round.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/core/status.h"

namespace opserve {

struct Turn {
  std::string_view client;
  uint64_t round = 0;
};

// The turn of a request that arrives while the queue is serving `round`.
Turn NextTurn(std::span<const Turn> queue, std::string_view client, uint64_t round);

// The place of the request to refuse, in a queue that is one too long and in order of arrival: the
// newest of the client that has the most. So filling the queue gets nobody else refused.
size_t PlaceToRefuse(std::span<const Turn> queue);

// The error of a request whose turn did not come in time.
absl::Status QueueTimedOut(std::chrono::duration<double> timeout);

}  // namespace opserve
