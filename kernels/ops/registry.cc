#include "kernels/ops/registry.h"

#include <algorithm>

#include "kernels/ops/families.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/suggest.h"

namespace opserve {
namespace {

std::string_view OpName(const OpDef& op) { return op.signature.name; }

std::vector<OpDef> CollectOps() {
  std::vector<OpDef> ops;
  for (const auto family : {ConvOps, ElementwiseOps, IndexOps, MatMulOps, NormOps, PoolOps,
                            ReduceOps, ShapeOps, onnx_ops::AllFamilies}) {
    std::ranges::move(family(), std::back_inserter(ops));
  }
  std::ranges::sort(ops, {}, OpName);
  return ops;
}

}  // namespace

const std::vector<OpDef>& AllOps() {
  static const std::vector<OpDef> ops = CollectOps();
  return ops;
}

const OpDef* FindOp(std::string_view name) {
  const auto found = std::ranges::lower_bound(AllOps(), name, {}, OpName);
  return found != AllOps().end() && OpName(*found) == name ? &*found : nullptr;
}

absl::StatusOr<std::unique_ptr<const Op>> CreateOp(std::string_view name, const Attrs& attrs) {
  if (const OpDef* op = FindOp(name)) return op->create(attrs);
  std::vector<std::string_view> names(AllOps().size());
  std::ranges::transform(AllOps(), names.begin(), OpName);
  const std::string as_onnx = fmt::format("onnx.{}", name);
  const std::string otherwise = FindOp(as_onnx) != nullptr
                                    ? fmt::format("did you mean {:?}?", as_onnx)
                                    : "`opserve ops` lists them";
  return Error(Reason::kUnknownOp, "unknown op {:?}; {}", name,
               DidYouMean(name, names).value_or(otherwise));
}

}  // namespace opserve
