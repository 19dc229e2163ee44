// How a recording says that a new capture would be faster.
#pragma once

#include <absl/status/status.h>

namespace opserve {

// From Recording::Replay, which has then enqueued nothing.
inline absl::Status OutdatedRecording() {
  return absl::AbortedError("its kernels have been replaced");
}

inline bool IsOutdatedRecording(const absl::Status& status) {
  return status == OutdatedRecording();
}

}  // namespace opserve
