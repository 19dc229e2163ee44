// The ops that run subgraphs. The compiler handles their nodes itself, so here they only have a
// schema, by which they are listed and their attributes and inputs are checked.

#include "kernels/ops/define_op.h"
#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/loop_attrs.h"

namespace opserve::ops::onnx {
namespace {

struct NeedsSubgraphs {
  absl::StatusOr<Exprs> Lower() const {
    return Error(Reason::kInvalidRequest,
                 "it runs subgraphs, which only a node of a network has, so it has no eager call");
  }
};

struct Loop : NeedsSubgraphs, LoopAttrs {};

}  // namespace

std::vector<OpDef> ControlFlowOps() {
  const std::vector<OutputSchema> outputs = {{"outputs", Arity::kOneOrMore}};
  return {
      DefineOp({.name = "onnx.If",
                .inputs = {Mask("cond"), ZeroOrMore(Mixed("captured"))},
                .dtypes = WithComplex(AnyDTypes()),
                .doc = "Runs then_branch on the other inputs if the one element of cond is true, "
                       "and otherwise else_branch.",
                .outputs = outputs,
                .subgraphs = {"then_branch", "else_branch"}},
               NeedsSubgraphs()),
      DefineOp(
          {.name = "onnx.Loop",
           .inputs = {Optional(Exact("M", {DType::kInt64})), Optional(Mask("cond")),
                      ZeroOrMore(Mixed("values"))},
           .dtypes = WithComplex(AnyDTypes()),
           .doc = "Runs body at most M times, and while cond holds. The values are the carried "
                  "ones, then the captured ones.",
           .outputs = outputs,
           .subgraphs = {"body"}},
          Loop()),
  };
}

}  // namespace opserve::ops::onnx
