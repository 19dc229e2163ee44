#include "server/transport/grpc/poller.h"

#include <grpc/event_engine/event_engine.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <system_error>
#include <utility>

namespace opserve::transport {
namespace {

bool Watch(int epoll, int descriptor, uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = descriptor}};
  return epoll_ctl(epoll, EPOLL_CTL_MOD, descriptor, &event) == 0 ||
         epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

}  // namespace

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC)), stop_event_(eventfd(0, EFD_CLOEXEC)) {}

absl::StatusOr<std::shared_ptr<Poller>> Poller::Start(int threads) {
  std::shared_ptr<Poller> poller(new Poller);
  if (!Watch(poller->epoll_, poller->stop_event_, EPOLLIN)) {
    return absl::UnavailableError("cannot poll sockets: no file descriptor is left");
  }
  try {
    while (std::ssize(poller->threads_) < threads) {
      poller->threads_.emplace_back(&Poller::Work, poller.get());
    }
  } catch (const std::system_error& error) {
    return absl::UnavailableError(fmt::format("cannot start a thread: {}", error.what()));
  }
  return poller;
}

Poller::~Poller() {
  Stop();
  close(stop_event_);
  close(epoll_);
}

void Poller::Await(int socket, uint32_t events, Task task) {
  std::unique_lock lock(mutex_);
  if (!has_stopped_) {
    tasks_[socket] = std::move(task);
    // Under the lock, so that the task cannot run, and close the socket, before this returns.
    if (Watch(epoll_, socket, events | EPOLLONESHOT)) return;
    task = std::move(tasks_.extract(socket).mapped());
  }
  lock.unlock();
  shutdown(socket, SHUT_RDWR);
  grpc_event_engine::experimental::GetDefaultEventEngine()->Run(std::move(task));
}

void Poller::Stop() {
  eventfd_write(stop_event_, 1);
  threads_.clear();
  std::unique_lock lock(mutex_);
  has_stopped_ = true;
  auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (auto& [socket, task] : tasks) {
    shutdown(socket, SHUT_RDWR);
    task();
  }
}

void Poller::Work() {
  while (true) {
    epoll_event event{};
    if (epoll_wait(epoll_, &event, 1, -1) != 1) continue;
    if (event.data.fd == stop_event_) return;
    if (Task task = Take(event.data.fd)) task();
  }
}

Poller::Task Poller::Take(int socket) {
  const std::lock_guard lock(mutex_);
  auto entry = tasks_.extract(socket);
  return entry ? std::move(entry.mapped()) : nullptr;
}

}  // namespace opserve::transport
