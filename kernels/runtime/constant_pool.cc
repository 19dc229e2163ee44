#include "kernels/runtime/constant_pool.h"

#include "kernels/passes/simplify.h"

namespace opserve {

absl::StatusOr<Tensor> ConstantPool::GetOrEvaluate(const Graph& expression, Evaluate evaluate) {
  std::string key;
  for (const Node& node : expression.nodes) key += Signature(node);

  const std::lock_guard lock(mutex_);
  if (constants_.size() >= next_sweep_) {
    absl::erase_if(constants_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * constants_.size() + kFirstSweep;
  }
  std::weak_ptr<const Buffer>& entry = constants_[key];
  if (std::shared_ptr<const Buffer> buffer = entry.lock()) {
    return Tensor(expression[expression.outputs[0]].type, std::move(buffer));
  }
  ASSIGN_OR_RETURN(Tensor result, evaluate(expression));
  entry = result.buffer();
  return result;
}

}  // namespace opserve
