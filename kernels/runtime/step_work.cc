#include "kernels/runtime/step_work.h"

#include <algorithm>

namespace opserve {
namespace {

// Roughly how much slower a plain loop is than a tuned product, and a processor than a GPU.
constexpr double kSlowdown = 64;

// In doubles, since these products may overflow.
double Count(const Dims& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

// Rounds of the innermost loop.
double Rounds(const KernelRequest& request) {
  const Primitive& primitive = request.primitive;
  const double outputs = Count(request.output.shape);
  const auto length = [](const Program& program) {
    return Count({std::ssize(program.instructions)});
  };
  if (const auto* map = std::get_if<prim::Map>(&primitive)) return outputs * length(map->program);
  if (const auto* reduce = std::get_if<prim::Reduce>(&primitive)) {
    return Count(reduce->domain) * length(reduce->producer);
  }
  if (const auto* pool = std::get_if<prim::Pool>(&primitive)) {
    return outputs * Count(pool->window.size);
  }
  if (Is<prim::Conv, prim::DeformConv>(primitive)) {
    const Dims& weight = request.inputs[1].shape;
    return outputs * Count({weight.begin() + 1, weight.end()});
  }
  if (Is<prim::MatMul>(primitive)) return outputs * Count({request.inputs[0].dim(-1)});
  if (Is<prim::Suppress>(primitive)) return outputs * Count({request.inputs[0].dim(1)});
  double largest = outputs;
  for (const Layout& input : request.inputs) largest = std::max(largest, Count(input.shape));
  return largest;
}

}  // namespace

absl::Status CheckStepWork(const KernelRequest& request, const Backend& backend, int64_t limit) {
  const bool is_tuned = Is<prim::Conv, prim::DeformConv, prim::MatMul>(request.primitive) &&
                        IsFloat(request.output.dtype) && backend.name() != "reference";
  double work = Rounds(request);
  if (!is_tuned) work *= kSlowdown;
  if (!backend.device().is_host()) work /= kSlowdown;
  // What cannot be allocated is refused for that, which says more.
  const bool fits = request.output.byte_size() <= backend.device().limit_bytes();
  if (limit == INT64_MAX || work <= static_cast<double>(limit) || !fits) return absl::OkStatus();
  return Error(Reason::kLimitExceeded,
               "one {} step would take {:.3g} operations on the {} back end, and the limit is "
               "{:.3g} (--max-step-work)",
               NameOf(request.primitive), work, backend.name(), static_cast<double>(limit));
}

}  // namespace opserve
