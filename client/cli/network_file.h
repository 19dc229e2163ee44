// The NETWORK of `run`, `bench`, `explain` and `compare`, with its inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/context.h"
#include "client/cli/inputs.h"
#include "opserve/client.h"

namespace opserve::client::cli {

struct NetworkFlags {
  std::string path;     // Of a workload file or a model's file, or the name of a served model.
  std::string weights;  // A checkpoint for a MindIR model.
  std::optional<int> model_version;
  InputFlags inputs;
};

struct NetworkFile {
  // One of these two is set.
  std::optional<NetworkBuilder> builder;
  std::optional<Network> served;
  Inputs inputs;
  std::vector<Inputs> samples;  // In place of those, with kSamples.
  CallOptions options;

  const std::vector<NamedType>& declared_inputs() const {
    return served ? served->inputs() : builder->inputs();
  }
  std::vector<std::string> output_names() const;
  std::map<std::string, TensorType> input_types() const;
  Network Build(const Client& client) const {
    return served ? *served : client.Build(*builder, options);
  }
};

// kSamples reads any number of sets of inputs, or all the workload's cases, and refuses gaps.
enum class MissingInputs { kRefuse, kRandom, kIgnore, kSamples };

// The inputs are those of `flags`, or if it gives none, the workload's first case. --precision
// takes the place of the file's. It connects only to import a model or to open a served one.
NetworkFile LoadNetworkFile(Context& context, const NetworkFlags& flags, MissingInputs missing);

}  // namespace opserve::client::cli
