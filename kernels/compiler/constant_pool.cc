#include "kernels/compiler/constant_pool.h"

#include <algorithm>

#include "kernels/ir/key.h"

namespace opserve {
namespace {

bool IsStandIn(const Node& node) {
  const auto* constant = std::get_if<prim::Constant>(&node.primitive);
  return constant != nullptr && constant->tensor.buffer()->is_stand_in();
}

}  // namespace

absl::StatusOr<Tensor> ConstantPool::GetOrEvaluate(const Graph& expression, Evaluate evaluate) {
  std::string key;
  KeyWriter writer(key);
  for (const Node& node : expression.nodes) WriteKey(node, writer);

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
  if (std::ranges::any_of(expression.nodes, IsStandIn)) result = AsWeight(result);
  constants_[key] = result.buffer();
  return result;
}

std::vector<Buffer::Shared> ConstantPool::Live() {
  std::vector<Buffer::Shared> live;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, weak] : constants_) {
    if (Buffer::Shared buffer = weak.lock()) live.push_back(std::move(buffer));
  }
  return live;
}

Tensor AsWeight(const Tensor& constant) {
  // Lowering and the passes read small constants directly.
  constexpr int64_t kMinWeightBytes = 32 << 10;
  if (constant.type().byte_size() < kMinWeightBytes) return constant;
  return {constant.type(), Buffer::StandIn(constant.buffer())};
}

}  // namespace opserve
