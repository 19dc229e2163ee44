#include "kernels/runtime/constant_pool.h"

#include "kernels/passes/simplify.h"

namespace opserve {

absl::StatusOr<Tensor> ConstantPool::GetOrEvaluate(const Graph& expression, Evaluate evaluate) {
  std::string key;
  for (const Node& node : expression.nodes) key += Signature(node);

  const auto find = [&]() -> std::optional<Tensor> {
    std::shared_ptr<const Buffer> buffer = constants_[key].lock();
    if (buffer == nullptr) return std::nullopt;
    return Tensor(expression[expression.outputs[0]].type, std::move(buffer));
  };

  std::unique_lock lock(mutex_);
  if (constants_.size() >= next_sweep_) {
    absl::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * constants_.size() + kFirstSweep;
  }
  if (std::optional<Tensor> known = find()) return *std::move(known);
  // Evaluating may wait in a queue, and nothing could interrupt those who waited for the lock.
  lock.unlock();
  ASSIGN_OR_RETURN(Tensor result, evaluate(expression));
  lock.lock();
  if (std::optional<Tensor> rivals = find()) return *std::move(rivals);
  constants_[key] = result.buffer();
  return result;
}

}  // namespace opserve
