#include "kernels/ops/registry.h"

#include <algorithm>

#include "kernels/core/suggest.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/transform/ops.h"

namespace opserve {
namespace {

std::string_view OpName(const OpDef& op) { return op.schema.name; }

std::vector<OpDef> CollectOps() {
  std::vector<OpDef> all = ops::mindspore::AllFamilies();
  const auto add = [&](std::string_view group, std::vector<OpDef> ops) {
    for (OpDef& op : ops) op.schema.group = group;
    std::ranges::move(ops, std::back_inserter(all));
  };
  add("ONNX's ops", ops::onnx::AllFamilies());
  add("ONNX Runtime's ops", ops::microsoft::AllFamilies());
  add("Transforms", ops::TransformOps({CreateOp, FindOp}));
  std::ranges::sort(all, {}, OpName);
  return all;
}

std::vector<OpDef>& Registry() {
  static std::vector<OpDef> ops = CollectOps();
  return ops;
}

}  // namespace

const std::vector<OpDef>& AllOps() { return Registry(); }

void RegisterOp(OpDef op) {
  std::vector<OpDef>& ops = Registry();
  std::erase_if(ops, [&](const OpDef& other) { return OpName(other) == OpName(op); });
  const auto place = std::ranges::lower_bound(ops, OpName(op), {}, OpName);
  ops.insert(place, std::move(op));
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
  const std::string otherwise = DidYouMean(as_onnx, names).value_or("`opserve ops` lists them");
  return Error(Reason::kUnknownOp, "unknown op {:?}; {}", name,
               DidYouMean(name, names).value_or(otherwise));
}

}  // namespace opserve
