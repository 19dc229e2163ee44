// The graph of a stage in the making, and what is known of its values before it runs.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/compiler/lower/call.h"
#include "kernels/compiler/lower/lower.h"
#include "kernels/compiler/passes/rewrite.h"
#include "kernels/ops/random_source.h"

namespace opserve {

// An op needs a value that only a run can compute, so it is suspended.
struct ShapeRequest {
  Value value;
  std::vector<Tensor> earlier_answers;
};

using CallOutcome = std::variant<NetworkValues, ShapeRequest>;

class StageGraph final : public Lowering, public RandomSource {
 public:
  StageGraph(const Network& network, const LowerOptions& options)
      : network_(network), options_(options) {}

  NetworkValue Define(Value value, DType declared) {
    return NetworkValue::Of(*this, value, declared, options_.force_fp16);
  }

  // `answers` are for a call that was suspended, and is now lowered again.
  absl::StatusOr<CallOutcome> Apply(const Call& call, std::span<const NetworkValue> inputs,
                                    std::span<const Tensor> answers);

  // Whether the value depends on no input.
  bool IsConstant(Value value);
  // Of a constant value, on the host.
  absl::StatusOr<Tensor> Contents(Value value);
  // The passes count elements, and ops check only their own inputs and outputs.
  absl::Status CheckNewNodes();
  int64_t table_bytes() const { return table_bytes_; }
  // Which of the graph's inputs holds the run's keys, if a call has drawn.
  std::optional<int> run_keys_index() const;

  absl::StatusOr<Tensor> Known(Value value) override;
  size_t output_count() const override { return output_count_; }
  std::string_view backend() const override {
    return reads_only_constants_ ? "" : options_.backend;
  }
  absl::StatusOr<Value> RandomKey(std::optional<double> own_seed) override;

 private:
  // The first of the small constants that equal it, so that later calls are found in the memo.
  Value Interned(Value value);

  const Network& network_;
  const LowerOptions options_;
  std::optional<Value> run_keys_;
  std::vector<bool> is_constant_;  // By value, as far as it has been asked.
  Value checked_ = 0;
  int64_t table_bytes_ = 0;
  KnownValues contents_;
  absl::flat_hash_map<std::string, Value> literals_;
  // Calls on constants. Each layer of an exported network repeats the same arithmetic on shapes.
  absl::flat_hash_map<std::string, NetworkValues> memo_;
  std::string literal_key_, memo_key_;  // Kept for their capacity.

  // Of the current call.
  const Call* call_ = nullptr;
  bool has_drawn_ = false;
  size_t output_count_ = 0;
  bool reads_only_constants_ = false;
  std::span<const Tensor> given_answers_;
  std::vector<Tensor> answers_;
  std::optional<Value> requested_;
};

}  // namespace opserve
