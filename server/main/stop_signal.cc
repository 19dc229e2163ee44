#include "server/main/stop_signal.h"

#include <csignal>
#include <cstdlib>
#include <thread>

namespace opserve {

StopSignal& StopSignal::Install() {
  static StopSignal& stop = *new StopSignal;
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int signal = 0;
    sigwait(&signals, &signal);
    if (stop.is_deferring_) {
      stop.Request(0);
      sigwait(&signals, &signal);
    }
    std::_Exit(stop.exit_code_);
  }).detach();
  return stop;
}

void StopSignal::Request(int exit_code) {
  const std::lock_guard lock(mutex_);
  if (exit_code != 0) exit_code_ = exit_code;
  is_requested_ = true;
  requested_.notify_all();
}

bool StopSignal::Await(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return requested_.wait_for(lock, patience, [this] { return is_requested_; });
}

void StopSignal::ExitAtTheLatestAfter(std::chrono::duration<double> delay) {
  std::thread([this, delay] {
    std::this_thread::sleep_for(delay);
    std::_Exit(exit_code_);
  }).detach();
}

}  // namespace opserve
