// Batches that join their requests end to end, for a model with `allow_ragged_batch`, `batch_input`
// or `batch_output`. Unlike a vmap, this leaves it to the network to keep requests apart.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "server/models/batching/mover.h"
#include "server/models/repository/signature.h"

namespace opserve::serving {

class RaggedBatch {
 public:
  static bool IsAskedFor(const inference::ModelConfig& config);
  // The network's inputs that the server fills, in the order in which Join adds them.
  static std::vector<std::string> ServerInputs(const inference::ModelConfig& config);
  // Callers see other shapes of some of these than the network has, so it drops their ranks.
  static absl::Status ForgetShapes(const inference::ModelConfig& config,
                                   std::span<NetworkTensor> inputs,
                                   std::span<NetworkTensor> outputs);

  static absl::StatusOr<RaggedBatch> Create(const inference::ModelConfig& config,
                                            const Signature& signature, const Network& network);

  // As Waiting::kind.
  std::string KindOf(std::span<const Tensor> inputs, int64_t rows) const;
  absl::StatusOr<std::vector<Tensor>> Join(std::span<const Job* const> jobs, const Mover& mover,
                                           Device& device, Device& host) const;
  // Each job's part of the network's output `index`.
  absl::StatusOr<std::vector<OutputPart>> Split(size_t index, const Tensor& output,
                                                std::span<const Job* const> jobs) const;

 private:
  struct Description {
    inference::BatchInput::Kind kind;
    DType dtype;
    size_t source;
  };
  struct Served {
    std::string name;
    std::optional<size_t> source;  // The input whose sizes it takes. Without one, it goes by rows.
    Dims shape;
  };

  absl::StatusOr<Tensor> Describe(const Description& description, std::span<const Job* const> jobs,
                                  Device& host) const;

  bool has_batch_axis_ = false;
  std::vector<bool> is_ragged_;  // By input.
  std::vector<Description> descriptions_;
  std::map<size_t, Served> outputs_;
};

}  // namespace opserve::serving
