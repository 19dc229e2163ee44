// How a server that is no longer ready comes to its end.
#pragma once

#include "server/main/listeners.h"
#include "server/main/stop_signal.h"

namespace opserve {

struct DrainTimes {
  double delay_seconds;    // Of serving as before, while load balancers catch up.
  double timeout_seconds;  // For the calls that are running after that.
};

// Returns once no call is left, or the time is up. The process ends soon after in any case.
void Drain(Listeners& listeners, DrainTimes times, StopSignal& stop);

}  // namespace opserve
