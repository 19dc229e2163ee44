#include "kernels/ops/microsoft/families.h"

#include <algorithm>
#include <iterator>

namespace opserve::ops::microsoft {

std::vector<OpDef> AllFamilies() {
  std::vector<OpDef> all;
  for (const auto family : {
           ActivationOps,
           AttentionOps,
           BlockQuantizedOps,
           DecoderOps,
           NormOps,
           ProductOps,
           QLinearOps,
           QuantizedProductOps,
           RecurrentOps,
       }) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace opserve::ops::microsoft
