// Threads that run a task once its socket is ready.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/any_invocable.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::transport {

// Thread-safe. Sockets are served in the order in which they became ready.
class Poller {
 public:
  using Task = absl::AnyInvocable<void()>;

  static absl::StatusOr<std::shared_ptr<Poller>> Start(int threads);
  ~Poller();

  // Runs `task` on another thread, once `socket` has one of epoll's `events` or is shut down. A
  // socket has one task at a time, which keeps it open and must not block.
  void Await(int socket, uint32_t events, Task task);
  // Ends the threads. The sockets that wait now or later are shut down, and their tasks run.
  void Stop();

 private:
  Poller();
  void Work();
  // Null if the socket has none.
  Task Take(int socket);

  const int epoll_, stop_event_;
  std::vector<std::jthread> threads_;
  std::mutex mutex_;
  absl::flat_hash_map<int, Task> tasks_;
  bool has_stopped_ = false;
};

}  // namespace opserve::transport
