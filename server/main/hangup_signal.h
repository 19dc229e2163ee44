// SIGHUP. Like the signals that stop the server, it is waited for and not handled.
#pragma once

#include <functional>
#include <thread>

namespace opserve {

class HangupSignal {
 public:
  // To be called before any thread starts. A signal then waits until there is someone to take it.
  static void Block();

  // Calls `react` after each signal, on a thread of its own.
  explicit HangupSignal(std::function<void()> react);
  ~HangupSignal();

 private:
  std::jthread thread_;
};

}  // namespace opserve
