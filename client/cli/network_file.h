// The NETWORK of `run`, `bench` and `explain`, with its inputs.
#pragma once

#include <string>

#include "client/cli/context.h"
#include "client/cli/inputs.h"
#include "opserve/client.h"

namespace opserve::client::cli {

struct NetworkFlags {
  std::string path;  // Of a workload file or an ONNX model.
  InputFlags inputs;
};

struct NetworkFile {
  NetworkBuilder network;
  Inputs inputs;
  CallOptions options;
};

enum class MissingInputs { kRefuse, kRandom };

// The inputs are those of `flags`, or if it gives none, the workload's first case. --precision
// takes the place of the file's. It connects only to import an ONNX model.
NetworkFile LoadNetworkFile(Context& context, const NetworkFlags& flags, MissingInputs missing);

}  // namespace opserve::client::cli
