// One version of an ensemble: other models, joined by the names of its tensors.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "server/models/repository/ensemble_graph.h"
#include "server/models/repository/servable.h"

namespace opserve::serving {

// Each step is a request of its own to whatever serves under its model's name by then, so it
// batches with that model's other callers, and a member can be reloaded at any time.
class Ensemble final : public Servable {
 public:
  // Checks the description against the members, which must be ready. An optional input's default
  // has no buffer, and its absence is passed on to them.
  static absl::StatusOr<std::unique_ptr<Ensemble>> Create(Description description,
                                                          const Runtime& runtime);

  absl::Status CheckReady() const override;
  bool is_stateful() const override;
  std::optional<std::string> Identity(const Terms& terms) const override;
  void EndSequence(const std::string& owner, const SequenceTag& tag) override;

 private:
  using Tensors = absl::flat_hash_map<std::string, OutputPart>;
  using Members = std::vector<std::shared_ptr<Servable>>;

  Ensemble(Description description, std::vector<Wave> waves, const Runtime& runtime)
      : Servable(std::move(description), runtime), waves_(std::move(waves)) {}

  absl::StatusOr<std::shared_ptr<Servable>> MemberOf(int step, const std::string& owner = {},
                                                     const SequenceTag& tag = {}) const;
  // Its members and theirs, each once. A null stands for those that are not served.
  Members AllMembers(const std::string& owner = {}, const SequenceTag& tag = {}) const;
  absl::Status CheckTypes() const;

  absl::StatusOr<Outcome> Compute(std::vector<Tensor> inputs, const Terms& terms,
                                  const RequestContext& request_context) override;
  absl::Status RunWave(const Wave& wave, const Terms& terms, const RequestContext& request_context,
                       Tensors& tensors) const;
  absl::StatusOr<Tensors> RunStep(int step, const Tensors& tensors, const Terms& terms,
                                  const RequestContext& request_context) const;

  const std::vector<Wave> waves_;
};

}  // namespace opserve::serving
