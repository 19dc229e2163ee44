#include "server/main/hangup_signal.h"

#include <pthread.h>

#include <csignal>

namespace opserve {
namespace {

sigset_t Hangup() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

void HangupSignal::Block() {
  const sigset_t signals = Hangup();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

HangupSignal::HangupSignal(std::function<void()> react)
    : thread_([react = std::move(react)](const std::stop_token& stop) {
        const sigset_t signals = Hangup();
        for (int signal = 0; sigwait(&signals, &signal) == 0 && !stop.stop_requested();) react();
      }) {}

HangupSignal::~HangupSignal() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGHUP);
}

}  // namespace opserve
