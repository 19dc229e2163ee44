// Makes, runs and times a network with its layers in chosen formats.
#pragma once

#include <map>

#include "kernels/engine/engine.h"
#include "kernels/tuning/conversion.h"
#include "kernels/tuning/retreat.h"
#include "kernels/tuning/samples.h"

namespace opserve::tuning {

// What it refers to outlives it.
struct Runner {
  // The outputs are on the host.
  absl::StatusOr<Sample> Run(const Network& network, const Sample& inputs) const;
  // The compute time of one run.
  absl::StatusOr<double> Time(const Network& network, const Sample& inputs) const;

  Engine& engine;
  RunOptions options;
  const RequestContext& request_context;
};

// `network` with other outputs, and without what those do not need. Its inputs stay, if it needs
// any.
absl::StatusOr<std::shared_ptr<const Network>> PartOf(const Network& network,
                                                      std::vector<std::string> outputs,
                                                      bool keeps_inputs = true);

struct Candidate {
  std::shared_ptr<const Network> network;
  std::vector<std::optional<size_t>> layer_of_node;
};

class Candidates {
 public:
  // `layers` have their activations. The other arguments outlive it.
  Candidates(const Network& original, std::vector<Layer> layers, const Allocate& allocate);

  const std::vector<Layer>& layers() const { return layers_; }
  double NoiseOf(size_t layer, Format format);

  // It keeps the weights of each format that it has used, and so what kernels derive from them.
  absl::StatusOr<Candidate> Make(const Choice& choice);
  void Forget(size_t layer, Format format) { conversions_.erase({layer, format}); }

  // The milliseconds of each layer's steps, with the conversion of its input.
  absl::StatusOr<std::vector<double>> Profile(const Candidate& candidate, const Runner& runner,
                                              const Sample& inputs) const;

 private:
  const Scales& ScalesOf(size_t layer);

  const Network& original_;
  std::vector<Layer> layers_;
  const Allocate& allocate_;
  std::string prefix_;  // That no name of the original starts with.
  std::map<size_t, Scales> scales_;
  std::map<std::pair<size_t, Format>, Conversion> conversions_;
};

}  // namespace opserve::tuning
