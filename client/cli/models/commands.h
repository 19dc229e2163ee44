// The commands of `opserve models`. Each carries itself out or throws Error.
#pragma once

#include <string>

#include "client/cli/context.h"
#include "client/cli/network_file.h"

namespace opserve::client::cli {

struct ListModelsCommand {
  ExitCode Execute(Context& context) const;
};

struct LoadModelCommand {
  std::string name;

  ExitCode Execute(Context& context) const;
};

struct UnloadModelCommand {
  std::string name;

  ExitCode Execute(Context& context) const;
};

struct SaveModelCommand {
  NetworkFlags network;
  std::string name;

  ExitCode Execute(Context& context) const;
};

}  // namespace opserve::client::cli
