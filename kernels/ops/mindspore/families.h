// The ops of each family, one file to a family.
#pragma once

#include <vector>

#include "kernels/ops/op.h"

namespace opserve {

std::vector<OpDef> ConvOps();
std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> MatMulOps();
std::vector<OpDef> NormOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> ShapeOps();

}  // namespace opserve
