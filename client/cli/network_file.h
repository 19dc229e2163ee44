// The NETWORK of `run`, `bench` and `explain`, with its inputs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "opserve/client.h"

namespace opserve::client::cli {

struct NetworkFlags {
  std::string path;
  std::vector<std::string> inputs;  // NAME=FILE.npy
  std::vector<std::string> shapes;  // NAME=1,3,224,224
};

struct NetworkFile {
  NetworkBuilder network;
  Inputs inputs;
  CallOptions options;
};

enum class MissingInputs { kLeaveOut, kRandom };

// The inputs are those of `flags`, or if it gives none, the workload's first case. `precision`, if
// not empty, takes the place of the file's.
NetworkFile LoadNetworkFile(const NetworkFlags& flags, const std::string& precision,
                            MissingInputs missing);

TensorType TypeOf(const Operand& operand);

// Splits the `assignment` that was given to `flag` at its first "=".
std::pair<std::string, std::string> SplitAssignment(std::string_view flag,
                                                    const std::string& assignment);

}  // namespace opserve::client::cli
