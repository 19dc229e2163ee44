// Copies between ordinary host memory and the device, through pinned buffers.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/cuda/handles.h"

namespace opserve::cuda {

// Each copy borrows a channel: a stream of its own, so that it overlaps running kernels, and two
// buffers, so that the host fills or drains one while the other is on the bus. Thread-safe. Callers
// make the device current first.
class StagingPool {
 public:
  static constexpr int64_t kChunkBytes = int64_t{1} << 20;
  static constexpr int kChannels = 4;

  static absl::StatusOr<std::unique_ptr<StagingPool>> Create();

  using Parts = std::span<const std::span<const std::byte>>;

  // Both block until the copy is complete. The parts arrive end to end.
  absl::Status Upload(Parts parts, std::byte* device);
  absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes);

 private:
  struct Slot {
    PinnedMemory memory;
    OwnedEvent copied;
  };
  struct Channel {
    std::array<Slot, 2> slots;
    OwnedStream stream;

    absl::Status Upload(Parts parts, std::byte* device);
    absl::Status Download(const std::byte* device, std::byte* host, int64_t bytes);
  };

  Channel Borrow();
  // Waits until the channel is idle, and gives the first error of the copy.
  absl::Status Return(Channel channel, absl::Status status);

  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Channel> idle_;
};

}  // namespace opserve::cuda
