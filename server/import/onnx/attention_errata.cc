#include "server/import/onnx/attention_errata.h"

#include <onnx/defs/function.h>

#include "server/import/onnx/node.h"

namespace opserve::onnx_import {
namespace {

// Among Attention's inputs.
constexpr size_t kMask = 3, kPastKey = 4, kFilledLength = 6;

// Adds `nodes`, which define `value` anew and may read what it was as `Uncorrected` + its name. The
// translator puts nodes in order. Does nothing to a body that has no such value, and says so.
bool Redefine(onnx::FunctionProto& body, const std::string& value, const char* nodes) {
  for (onnx::NodeProto& node : *body.mutable_node()) {
    if (node.output(0) != value) continue;
    node.set_output(0, "Uncorrected" + value);
    onnx::FunctionBuilder(body).Add(nodes);
    return true;
  }
  return false;
}

}  // namespace

void ApplyAttentionErrata(const OnnxNode& node, onnx::FunctionProto& body) {
  // The body adds its own masks, in float32, to the caller's in any dtype.
  Redefine(body, "AttnBias", "AttnBias = CastLike (UncorrectedAttnBias, Q)");
  Redefine(body, "PaddingMask4D", "PaddingMask4D = CastLike (UncorrectedPaddingMask4D, Q)");
  const bool is_causal = Redefine(body, "MaskTri", "MaskTri = CastLike (UncorrectedMaskTri, Q)");

  if (node.HasInput(kFilledLength) && !node.HasInput(kPastKey)) {
    // The position of each query, as [batch,1,queries,1]. Only a causal body has it.
    Redefine(body, "RangeRow2DPast", R"(
      FirstQuery = Sub (nonpad_kv_seqlen, QSeqLen)
      AfterBatch = Constant <value_ints = [1, 2, 3]> ()
      FirstQuery4D = Unsqueeze (FirstQuery, AfterBatch)
      RangeRow2DPast = Add (UncorrectedRangeRow2DPast, FirstQuery4D))");
    Redefine(body, "VUnsqueezed", R"(
      AroundPlaces = Constant <value_ints = [1, 2, 4]> ()
      IsFilled = Unsqueeze (PaddingMaskBool, AroundPlaces)
      NoValue = CastLike (ScalarZero, V)
      VUnsqueezed = Where (IsFilled, UncorrectedVUnsqueezed, NoValue))");
  }
  const bool may_hide_all = node.HasInput(kMask) || node.HasInput(kFilledLength);
  if (!may_hide_all && !is_causal) return;
  Redefine(body, "SoftmaxCast", R"(
    HiddenBias = CastLike (FloatNegInf, AttnBiasT)
    IsHidden = Equal (AttnBiasT, HiddenBias)
    HiddenScore = CastLike (FloatNegInf, UncorrectedSoftmaxCast)
    SoftmaxCast = Where (IsHidden, HiddenScore, UncorrectedSoftmaxCast))");
  if (!may_hide_all) return;
  Redefine(body, "AttnWeightSoftmax", R"(
    HiddenWeight = CastLike (ScalarZero, SoftmaxCast)
    AttnWeightSoftmax = Where (IsHidden, HiddenWeight, UncorrectedAttnWeightSoftmax))");
}

}  // namespace opserve::onnx_import
