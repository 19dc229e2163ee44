#include "opserve/private_server.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "client/process/child_process.h"
#include "client/process/unix_socket.h"
#include "opserve/error.h"

namespace opserve::client {
namespace {

// A GPU can take most of a minute to start.
constexpr std::chrono::seconds kStartTimeout(120);

std::filesystem::path ServerProgram() {
  const char* const named = std::getenv("OPSERVE_SERVER_PROGRAM");
  if (named != nullptr && *named != '\0') return named;
  // The CLI has this code linked in. Other programs load it from the tree's lib.
  Dl_info holder{};
  if (dladdr(&kStartTimeout, &holder) != 0 && std::string_view(holder.dli_fname).ends_with(".so")) {
    return std::filesystem::canonical(holder.dli_fname).parent_path() / "../bin/opserved";
  }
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

// A socket's folder that is removed with this object, or if this process is killed first.
class SocketFolder {
 public:
  SocketFolder();
  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  const std::filesystem::path& socket() const { return socket_; }

 private:
  // A killed process cannot tidy up, so a forked one does, once this pipe closes.
  std::filesystem::path socket_;
  int pipe_ = -1;
  pid_t remover_ = -1;
};

SocketFolder::SocketFolder() : socket_(MakeSocketFolder() / "grpc") {
  int ends[2] = {};
  if (pipe2(ends, O_CLOEXEC) == 0) remover_ = fork();
  if (remover_ < 0) {
    const int error = errno;
    std::filesystem::remove(socket_.parent_path());
    throw std::system_error(error, std::generic_category(), "cannot start a process");
  }
  if (remover_ == 0) {
    // It would otherwise hold open the parent's connections, and the pipe of an earlier remover.
    std::vector<int> inherited;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      inherited.push_back(std::stoi(entry.path().filename()));
    }
    for (const int descriptor : inherited) {
      if (descriptor != ends[0]) close(descriptor);
    }
    RemoveWhenClosed(ends[0], socket_.parent_path());
  }
  close(ends[0]);
  pipe_ = ends[1];
}

SocketFolder::~SocketFolder() {
  close(pipe_);
  waitpid(remover_, nullptr, 0);
}

}  // namespace

struct PrivateServer::State {
  std::optional<SocketFolder> folder{std::in_place};
  std::string address = "unix:" + folder->socket().string();
  std::optional<ChildProcess> process;
};

PrivateServer::PrivateServer(std::vector<std::string> flags) try
    : state_(std::make_unique<State>()) {
  const std::filesystem::path& socket = state_->folder->socket();
  flags.insert(flags.begin(), {"--unix-socket", socket, "--grpc-port", "0", "--log-level", "warn"});
  // Standard output is for results alone.
  state_->process.emplace(
      Command{.program = ServerProgram(), .args = std::move(flags), .output = STDERR_FILENO});
  WaitUntilListening(*state_->process, socket, kStartTimeout);
} catch (const std::runtime_error& error) {
  throw Error(Code::kUnavailable,
              std::string("cannot start a private server: ") + error.what() +
                  "; name a running one with --server or OPSERVE_SERVER, or the program with "
                  "OPSERVE_SERVER_PROGRAM",
              {{"reason", "SERVER_UNREACHABLE"}});
}

PrivateServer::~PrivateServer() = default;

const std::string& PrivateServer::address() const { return state_->address; }

void PrivateServer::StopListening() { state_->folder.reset(); }

}  // namespace opserve::client
