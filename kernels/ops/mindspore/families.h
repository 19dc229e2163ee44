// MindSpore's ops, one file to a family.
#pragma once

#include <vector>

#include "kernels/ops/op.h"

namespace opserve::ops::mindspore {

std::vector<OpDef> AllFamilies();

std::vector<OpDef> ConvOps();
std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> MatMulOps();
std::vector<OpDef> NormOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> ResizeOps();
std::vector<OpDef> ShapeOps();

}  // namespace opserve::ops::mindspore
