// A checked network of ops, with what has been compiled from it. Thread-safe.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/core/network_spec.h"
#include "kernels/ops/op.h"
#include "kernels/runtime/constant_pool.h"
#include "kernels/runtime/lru_cache.h"
#include "kernels/runtime/plan.h"

namespace opserve {

class Network {
 public:
  static constexpr size_t kMaxNodes = 100'000;
  static constexpr size_t kMaxPlans = 64;

  // Checks all that the declared sizes allow. Parameters are host tensors.
  static absl::StatusOr<std::shared_ptr<const Network>> Create(NetworkSpec spec);

  // The network of one eager call. Its errors name only the op.
  static absl::StatusOr<std::shared_ptr<const Network>> OfOneOp(std::string op, Attrs attrs,
                                                                std::span<const TensorType> inputs);

  const NetworkSpec& spec() const { return spec_; }
  const std::vector<NamedType>& outputs() const { return outputs_; }
  int64_t parameter_bytes() const;

  // The primitives for inputs of these static types. With `force_fp16`, each float32 value between
  // two ops is stored as float16.
  absl::StatusOr<Graph> Lower(std::span<const TensorType> inputs, bool force_fp16) const;

  // Says in an error which of the nodes `origins` it is about.
  absl::Status Blame(const absl::Status& status, const std::vector<int>& origins) const;

  LruCache<const Plan>& plans() const { return plans_; }
  ConstantPool& constants() const { return constants_; }

 private:
  // A node, with its values numbered: the inputs, the parameters, then each node's outputs.
  struct Call {
    int node;
    std::unique_ptr<const Op> op;
    std::vector<int> inputs;
  };

  explicit Network(NetworkSpec spec) : spec_(std::move(spec)) {}

  absl::Status Resolve();
  // The type of every value.
  absl::StatusOr<Types> Infer(std::span<const TensorType> inputs) const;

  NetworkSpec spec_;
  bool is_one_op_ = false;
  std::vector<Call> calls_;  // Each after those that it reads from.
  std::vector<int> output_values_;
  std::vector<NamedType> outputs_;

  mutable LruCache<const Plan> plans_{kMaxPlans};
  mutable ConstantPool constants_;
};

}  // namespace opserve
