// A checked network of ops, with the constants that have been folded from it. Thread-safe.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "kernels/compiler/constant_pool.h"
#include "kernels/compiler/schedule.h"
#include "kernels/core/network_spec.h"
#include "kernels/ops/op.h"
#include "kernels/runtime/plan.h"

namespace opserve {

class Network : public std::enable_shared_from_this<Network> {
 public:
  static constexpr size_t kMaxNodes = 100'000;
  static constexpr size_t kMaxEagerOutputs = 1 << 16;

  struct Output {
    std::string name;
    std::optional<TensorType> type;  // Unless only compiling can tell it.
  };

  // Checks all that the declared sizes allow. Parameters are host tensors.
  static absl::StatusOr<std::shared_ptr<const Network>> Create(NetworkSpec spec);

  // The network of one eager call. Its outputs have no names: they are all that the op gives, and a
  // count of 0 leaves their number to it. Its errors name only the op.
  static absl::StatusOr<std::shared_ptr<const Network>> OfOneOp(std::string op, Attrs attrs,
                                                                std::span<const TensorType> inputs,
                                                                size_t output_count = 0);

  const NetworkSpec& spec() const { return spec_; }
  bool is_one_op() const { return is_one_op_; }
  const Schedule& schedule() const { return schedule_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  bool IsParameter(const Buffer& buffer) const { return parameter_buffers_.contains(&buffer); }
  int64_t parameter_bytes() const;
  // What its parameters, its folded constants and all their forms now take on `device`.
  int64_t BytesHeldOn(const Device& device) const;

  absl::Status CheckOutputCount(const Call& call, size_t count) const;

  // Says in an error which of the nodes `origins` it is about.
  absl::Status Blame(const absl::Status& status, const Origins& origins) const;
  absl::Status BlameCall(const absl::Status& status, const Call& call) const;

  ConstantPool& constants() const { return constants_; }
  // Keeps `part` until the network dies, which is how a cache learns of that.
  void Attach(std::shared_ptr<void> part) const;
  // How many runs have drawn random numbers with no seed before this one.
  uint64_t CountUnseededRun() const { return unseeded_runs_++; }

 private:
  explicit Network(NetworkSpec spec) : spec_(std::move(spec)) {}

  absl::Status Resolve();
  // The type of every value, as far as the ops can tell it.
  absl::StatusOr<std::vector<std::optional<TensorType>>> Infer() const;

  NetworkSpec spec_;
  bool is_one_op_ = false;
  Schedule schedule_;
  absl::flat_hash_set<const Buffer*> parameter_buffers_;
  std::vector<Output> outputs_;

  mutable ConstantPool constants_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<void>> attached_;
  mutable std::atomic<uint64_t> unseeded_runs_ = 0;
};

}  // namespace opserve
