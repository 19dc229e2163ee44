#include "tests/e2e/cli_process.h"

#include <absl/log/check.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <future>

#include "tests/e2e/server_process.h"

namespace opserve {
namespace {

// Until every writer has closed its end. Then closes this one.
std::string ReadAll(int descriptor) {
  std::string text;
  char block[4096];
  for (ssize_t count = 0; (count = read(descriptor, block, sizeof(block))) > 0;) {
    text.append(block, count);
  }
  close(descriptor);
  return text;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const CliResult& result) {
  return stream << "exit code " << result.exit_code << '\n' << result.output << result.errors;
}

client::Command CliCommand(std::vector<std::string> args, Environment environment) {
  environment.insert({{"OPSERVE_SERVER", ""},
                      {"OPSERVE_SERVER_PROGRAM", kServerProgram},
                      {"NO_COLOR", ""},
                      {"TERM", "xterm"}});
  return {"client/cli/opserve", std::move(args), std::move(environment)};
}

CliResult RunCaptured(client::Command command) {
  int output[2] = {}, errors[2] = {};
  CHECK(pipe2(output, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0);
  command.output = output[1];
  command.errors = errors[1];
  client::ChildProcess process(command);
  close(output[1]);
  close(errors[1]);
  auto error_text = std::async(std::launch::async, ReadAll, errors[0]);
  CliResult result{.output = ReadAll(output[0]), .errors = error_text.get()};
  result.exit_code = process.Wait(std::chrono::minutes(1)).value();
  return result;
}

CliResult RunOnTerminal(client::Command command) {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  CHECK(screen >= 0 && grantpt(screen) == 0 && unlockpt(screen) == 0);
  command.output = command.errors = open(ptsname(screen), O_RDWR | O_NOCTTY | O_CLOEXEC);
  CHECK_GE(command.output, 0);
  client::ChildProcess process(command);
  close(command.output);
  CliResult result{.output = ReadAll(screen)};
  result.exit_code = process.Wait(std::chrono::minutes(1)).value();
  return result;
}

}  // namespace opserve
