// One version of a model, ready to run.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "server/models/repository/footprint.h"
#include "server/models/repository/length_buckets.h"
#include "server/models/repository/ragged_batch.h"
#include "server/models/repository/sequence_inputs.h"
#include "server/models/repository/servable.h"

namespace opserve::serving {

// Unless it is ragged, a batch is a vmap over requests of equal shapes. Each request therefore gets
// what it would get alone, even from a network that mixes its rows.
class Model final : public Servable {
 public:
  struct Parts {
    std::shared_ptr<const Network> network;
    // Null unless the model has optional inputs. It takes them as its last inputs, where `network`
    // has their defaults as parameters.
    std::shared_ptr<const Network> overridable;
    RunOptions options;  // Only the precision and `exact`.
    const Backend* backend = nullptr;
    // It has at most one of these.
    std::optional<LengthBuckets> buckets;
    std::optional<RaggedBatch> ragged;
    std::optional<SequenceInputs> sequence;
    // For each input of the network, its place among the callers' inputs and then the server's.
    // Empty if the server adds none.
    std::vector<size_t> input_places;
  };

  Model(Description description, Parts parts, const Runtime& runtime);

  const std::shared_ptr<const Network>& network() const { return parts_.network; }
  const RunOptions& options() const { return parts_.options; }
  Footprint& footprint() const { return footprint_; }
  // Whether the network takes a request's inputs as they are.
  bool takes_plain_inputs() const { return !parts_.ragged && !parts_.sequence; }

  // For warming up: these two pass the queue and the statistics by.
  absl::Status RunDirectly(std::vector<Tensor> inputs, const RequestContext& request_context) const;
  // For a batch of `count` requests of one row or none. It needs plain inputs.
  absl::Status Compile(Types inputs, int64_t count, const RequestContext& request_context) const;

  bool is_stateful() const override { return parts_.sequence.has_value(); }
  std::optional<std::string> Identity(const Terms& terms) const override;
  int64_t queue_length() const override;
  SequenceTable* sequences() override { return is_stateful() ? &sequences_ : nullptr; }
  void EndSequence(const std::string& owner, const SequenceTag& tag) override {
    sequences_.End(owner, tag.id);
  }
  void Retire() override { scheduler_.StopDelaying(); }

 private:
  using Jobs = std::span<const Job* const>;

  absl::StatusOr<Outcome> Compute(std::vector<Tensor> inputs, const Terms& terms,
                                  const RequestContext& request_context) override;
  absl::StatusOr<Outcome> RunPadded(const LengthBuckets& buckets, std::vector<Tensor> inputs,
                                    const Terms& terms, const RequestContext& request_context);
  absl::StatusOr<Outcome> RunInSequence(const SequenceInputs& sequence, std::vector<Tensor> inputs,
                                        const Terms& terms, const RequestContext& request_context);
  absl::Status Keep(std::vector<Tensor> tensors, const std::string& client,
                    SequenceState& state) const;
  absl::StatusOr<Outcome> Queue(std::vector<Tensor> inputs, const Terms& terms,
                                const RequestContext& request_context);

  Mover MoverFor(const RequestContext& request_context) const;
  const Network& NetworkFor(size_t input_count) const;
  RunOptions OptionsFor(int64_t count) const;
  int64_t RunSizeFor(int64_t count, int64_t rows) const;
  // The network's inputs for a batch.
  absl::StatusOr<std::vector<Tensor>> Merge(Jobs jobs, const RequestContext& request_context) const;
  absl::StatusOr<std::vector<OutputPart>> Split(size_t index, const Tensor& output,
                                                Jobs jobs) const;
  absl::StatusOr<std::vector<Outcome>> Execute(Jobs jobs, const RequestContext& request_context);

  const Parts parts_;
  mutable Footprint footprint_;
  std::atomic<bool> merges_requests_;
  Scheduler scheduler_;
  SequenceTable sequences_;
};

}  // namespace opserve::serving
