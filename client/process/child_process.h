// A program that runs no longer than its parent.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opserve::client {

struct Command {
  std::filesystem::path program;
  std::vector<std::string> args;
  // Added to this process's environment.
  std::map<std::string, std::string> environment;
  // The descriptors that become its standard output and standard error.
  int output = 1;
  int errors = 2;
};

// The child gets SIGTERM when the thread that started it ends, however that happens. A status is
// the child's exit code, or 128 plus the signal that killed it. Not thread-safe.
class ChildProcess {
 public:
  // Throws std::system_error if the program cannot be run.
  explicit ChildProcess(const Command& command);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { Stop(); }

  pid_t pid() const { return pid_; }

  // The status, or nothing if it is still running after `timeout`.
  std::optional<int> Wait(std::chrono::milliseconds timeout);
  // Does nothing if it has ended.
  void Signal(int signal);
  // Sends SIGTERM, and SIGKILL if that takes too long. Gives the status.
  int Stop();

 private:
  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace opserve::client
