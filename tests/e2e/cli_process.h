// Runs the real `opserve` program for a test.
#pragma once

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "client/process/child_process.h"

namespace opserve {

using Environment = std::map<std::string, std::string>;

struct CliResult {
  int exit_code = 0;
  std::string output;
  std::string errors;
};

std::ostream& operator<<(std::ostream& stream, const CliResult& result);

// Unless `args` or `environment` say otherwise, it starts the built server as its private one.
client::Command CliCommand(std::vector<std::string> args, Environment environment = {});

// Each runs a program to its end. On a terminal, both of its streams are in `output`.
CliResult RunCaptured(client::Command command);
CliResult RunOnTerminal(client::Command command);

}  // namespace opserve
