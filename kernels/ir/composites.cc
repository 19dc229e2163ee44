#include "kernels/ir/composites.h"

#include <algorithm>
#include <array>

#include "kernels/ir/attention.h"
#include "kernels/ir/fused_product.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::composites {
namespace {

constexpr std::array kBackwardNames = {kConvBackwardData, kConvBackwardFilter, kPoolBackward};

// The attributes are the groups, the pooling and the divisor, and then these for each axis in turn.
constexpr size_t kLeadingAttributes = 3;

auto PerAxis(auto& backward) {
  auto& window = backward.window;
  return std::array{&window.size,       &window.stride,    &window.dilation,
                    &window.pad_before, &window.pad_after, &backward.input_sizes};
}

}  // namespace

std::optional<Backward> Backward::Of(const Primitive& primitive) {
  const auto* composite = std::get_if<prim::Composite>(&primitive);
  if (composite == nullptr) return std::nullopt;
  const auto name = std::ranges::find(kBackwardNames, composite->name);
  if (name == kBackwardNames.end()) return std::nullopt;

  const auto number = [&](size_t i) { return static_cast<int64_t>(composite->attributes[i]); };
  Backward backward{.name = *name,
                    .groups = number(0),
                    .pooling = static_cast<prim::Pooling>(number(1)),
                    .divisor = number(2)};
  for (size_t next = kLeadingAttributes; next < composite->attributes.size();) {
    for (Dims* list : PerAxis(backward)) list->push_back(number(next++));
  }
  return backward;
}

prim::Composite Backward::ToComposite() const {
  prim::Composite composite{.name = std::string(name)};
  const auto add = [&](int64_t number) {
    composite.attributes.push_back(static_cast<double>(number));
  };
  for (const int64_t number : {groups, static_cast<int64_t>(pooling), divisor}) add(number);
  for (int axis = 0; axis < window.rank(); ++axis) {
    for (const Dims* list : PerAxis(*this)) add((*list)[axis]);
  }
  return composite;
}

Traits::Work WorkOf(const Primitive& primitive) {
  if (IsRecurrent(primitive) || IsAttention(primitive) || IsFusedProduct(primitive) ||
      IsNamed(primitive, kBlockQuantizedMatMul)) {
    return prim::MatMul::kTraits.work;
  }
  const std::optional<Backward> backward = Backward::Of(primitive);
  if (!backward) return TraitsOf(primitive).work;
  return backward->name == kPoolBackward ? prim::Pool::kTraits.work : prim::Conv::kTraits.work;
}

}  // namespace opserve::composites
