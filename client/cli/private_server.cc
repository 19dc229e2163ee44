#include "client/cli/private_server.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "client/process/unix_socket.h"
#include "opserve/error.h"

namespace opserve::client::cli {
namespace {

// A GPU can take most of a minute to start.
constexpr std::chrono::seconds kStartTimeout(120);

std::filesystem::path ServerProgram() {
  const char* const named = std::getenv("OPSERVE_SERVER_PROGRAM");
  if (named != nullptr && *named != '\0') return named;
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename("opserved");
}

[[noreturn]] void RemoveWhenClosed(int pipe, const std::filesystem::path& folder) {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) std::signal(signal, SIG_IGN);
  for (char byte = 0; read(pipe, &byte, 1) < 0 && errno == EINTR;) {
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  _exit(0);
}

}  // namespace

SocketFolder::SocketFolder() : socket_(MakeSocketFolder() / "grpc") {
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) == 0) remover_ = fork();
  if (remover_ < 0) {
    const int error = errno;
    std::filesystem::remove(socket_.parent_path());
    throw std::system_error(error, std::generic_category(), "cannot start a process");
  }
  if (remover_ == 0) {
    close(ends[1]);
    RemoveWhenClosed(ends[0], socket_.parent_path());
  }
  close(ends[0]);
  pipe_ = ends[1];
}

SocketFolder::~SocketFolder() {
  close(pipe_);
  waitpid(remover_, nullptr, 0);
}

PrivateServer::PrivateServer(std::vector<std::string> flags) try
    : folder_(std::make_unique<SocketFolder>()), address_("unix:" + folder_->socket().string()) {
  flags.insert(flags.begin(),
               {"--unix-socket", folder_->socket(), "--grpc-port", "0", "--log-level", "warn"});
  // Standard output is for results alone.
  process_ = std::make_unique<ChildProcess>(
      Command{.program = ServerProgram(), .args = std::move(flags), .output = STDERR_FILENO});
  WaitUntilListening(*process_, folder_->socket(), kStartTimeout);
} catch (const std::runtime_error& error) {
  throw Error(Code::kUnavailable,
              std::string("cannot start a private server: ") + error.what() +
                  "; name a running one with --server, or the program with OPSERVE_SERVER_PROGRAM",
              {{"reason", "SERVER_UNREACHABLE"}});
}

}  // namespace opserve::client::cli
