#include "client/process/child_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

namespace opserve::client {
namespace {

using namespace std::chrono_literals;

constexpr int kCannotExecute = 127;  // As in a shell.
constexpr auto kGracePeriod = 10s;

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& additions) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!additions.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : additions) entries.emplace_back(name + "=").append(value);
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t Spawn(const Command& command) {
  const auto failure = [&] {
    return std::system_error(errno, std::generic_category(),
                             "cannot run " + command.program.string());
  };
  if (access(command.program.c_str(), X_OK) != 0) throw failure();

  // Prepared here, because the child of a process with threads must not allocate.
  std::vector<std::string> args = command.args;
  args.insert(args.begin(), command.program);
  std::vector<std::string> environment = EnvironmentWith(command.environment);
  const std::vector<char*> argv = NullTerminated(args), envp = NullTerminated(environment);

  const pid_t parent = getpid(), child = fork();
  if (child < 0) throw failure();
  if (child > 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const bool parent_died_first = getppid() != parent;
  if (!parent_died_first && dup2(command.output, STDOUT_FILENO) >= 0 &&
      dup2(command.errors, STDERR_FILENO) >= 0) {
    execve(argv[0], argv.data(), envp.data());
  }
  _exit(kCannotExecute);
}

}  // namespace

ChildProcess::ChildProcess(const Command& command) : pid_(Spawn(command)) {}

std::optional<int> ChildProcess::Wait(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (auto pause = 1ms; !status_; pause = std::min(pause + 1ms, 20ms)) {
    int raw = 0;
    // It fails only if SIGCHLD is ignored and the child is gone, with its status.
    if (waitpid(pid_, &raw, WNOHANG) != 0) {
      status_ = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    } else if (std::chrono::steady_clock::now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(pause);
    }
  }
  return status_;
}

void ChildProcess::Signal(int signal) {
  if (!Wait(0ms)) kill(pid_, signal);
}

int ChildProcess::Stop() {
  Signal(SIGTERM);
  while (!Wait(kGracePeriod)) Signal(SIGKILL);
  return *status_;
}

}  // namespace opserve::client
