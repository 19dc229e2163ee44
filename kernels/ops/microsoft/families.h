// ONNX Runtime's own ops, of the domain com.microsoft, one file to a family. Each is named
// onnx.microsoft.NAME.
#pragma once

#include <vector>

#include "kernels/ops/op.h"

namespace opserve::ops::microsoft {

std::vector<OpDef> AllFamilies();

std::vector<OpDef> ActivationOps();
std::vector<OpDef> AttentionOps();
std::vector<OpDef> BlockQuantizedOps();
std::vector<OpDef> DecoderOps();
std::vector<OpDef> NormOps();
std::vector<OpDef> ProductOps();
std::vector<OpDef> QLinearOps();
std::vector<OpDef> QuantizedProductOps();
std::vector<OpDef> RecurrentOps();

}  // namespace opserve::ops::microsoft
