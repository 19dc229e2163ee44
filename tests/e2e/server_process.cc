#include "tests/e2e/server_process.h"

#include <algorithm>

#include "client/process/unix_socket.h"

namespace opserve {
namespace {

client::Command ServerCommand(const ServerProcess::Options& options,
                              const std::filesystem::path& socket) {
  client::Command command{options.program, options.flags, options.environment};
  const std::pair<std::string, std::string> defaults[] = {
      {"--unix-socket", socket}, {"--grpc-port", "0"}, {"--log-level", "warn"}};
  for (const auto& [flag, value] : defaults) {
    if (std::ranges::count(options.flags, flag) == 0) {
      command.args.insert(command.args.end(), {flag, value});
    }
  }
  return command;
}

}  // namespace

ServerProcess::Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

ServerProcess::ServerProcess(const Options& options)
    : folder_{client::MakeSocketFolder()}, process_(ServerCommand(options, socket())) {
  client::WaitUntilListening(process_, socket(), std::chrono::seconds(120));
}

}  // namespace opserve
