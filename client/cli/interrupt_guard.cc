#include "client/cli/interrupt_guard.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <utility>

namespace opserve::client::cli {
namespace {

sem_t wake;
std::atomic<int> received = 0;

void OnSignal(int number) {
  std::signal(number, SIG_DFL);
  received = number;
  sem_post(&wake);  // NOLINT(bugprone-signal-handler): POSIX allows it here.
}

}  // namespace

InterruptGuard::InterruptGuard(std::function<void()> tidy_up) {
  sem_init(&wake, /*pshared=*/0, /*value=*/0);
  thread_ = std::thread([tidy_up = std::move(tidy_up)] {
    while (sem_wait(&wake) != 0) {
    }
    if (received == 0) return;
    tidy_up();
    std::raise(received);
  });
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) {
    struct sigaction before{};
    sigaction(number, nullptr, &before);
    if (before.sa_handler == SIG_IGN) continue;  // As under nohup.
    std::signal(number, OnSignal);
    signals_.push_back(number);
  }
}

InterruptGuard::~InterruptGuard() {
  for (const int number : signals_) std::signal(number, SIG_DFL);
  sem_post(&wake);
  thread_.join();
}

}  // namespace opserve::client::cli
