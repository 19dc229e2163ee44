#include "kernels/runtime/fair_queuing.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

namespace opserve {

Turn NextTurn(std::span<const Turn> queue, std::string_view client, uint64_t round) {
  for (const Turn& turn : queue) {
    if (turn.client == client) round = std::max(round, turn.round);
  }
  return {client, round + 1};
}

size_t PlaceToRefuse(std::span<const Turn> queue) {
  absl::flat_hash_map<std::string_view, int64_t> counts;
  size_t refused = 0;
  int64_t most = 0;
  for (size_t place = 0; place < queue.size(); ++place) {
    if (const int64_t count = ++counts[queue[place].client]; count >= most) {
      most = count;
      refused = place;
    }
  }
  return refused;
}

absl::Status QueueTimedOut(std::chrono::duration<double> timeout) {
  return Error(Reason::kQueueTimeout,
               "the request waited in the queue for the limit of {:g} s (--queue-timeout), and did "
               "not run; try again",
               timeout.count());
}

}  // namespace opserve
