// The graph in which a transform lowers the op that it wraps.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "kernels/ir/batching.h"
#include "kernels/ops/op.h"
#include "kernels/ops/random_source.h"

namespace opserve::ops {

// Nodes reach the outer graph only when a value that needs them is exported. Under a vmap, this is
// the graph of one slice, and exporting makes it that of all.
class NestedLowering final : public Lowering, public RandomSource {
 public:
  struct Options {
    size_t output_count = 0;
    int64_t slices = 0;
    // If so, an op that a plugin has taken over keeps its own formula, which has a gradient.
    bool is_differentiated = false;
  };

  NestedLowering(Lowering& outer, Options options) : outer_(outer), options_(options) {}

  Value Import(Batched outer);
  absl::StatusOr<Batched> Export(Value value);

  // Gives the outputs, once the graph is known to be small enough to transform.
  absl::StatusOr<Values> Call(const Op& op, std::span<const Value> inputs);

  absl::StatusOr<Tensor> Known(Value value) override;
  size_t output_count() const override { return options_.output_count; }
  std::string_view backend() const override;
  bool types_only() const override { return outer_.types_only(); }
  absl::StatusOr<Value> RandomKey(std::optional<double> own_seed) override;

 private:
  using Results = absl::InlinedVector<Batched, 1>;

  // Its inputs have been exported.
  absl::StatusOr<Results> ExportNode(Node node);
  bool LoopsOverSlices() const;

  Lowering& outer_;
  const Options options_;
  absl::flat_hash_map<Value, Results> exported_;
  std::optional<Value> unknown_key_;
};

}  // namespace opserve::ops
