#include "kernels/tuning/retreat.h"

#include <algorithm>

namespace opserve::tuning {

Retreat::Retreat(const std::vector<std::vector<Option>>& options) {
  for (size_t layer = 0; layer < options.size(); ++layer) {
    const Option* now = &*std::ranges::min_element(options[layer], {}, &Option::ms);
    fastest_.push_back(now->format);
    // Along the lower convex hull, so a layer's prices only rise.
    for (double price = 0; now->square_error > 0;) {
      const Option* best = nullptr;
      const auto price_of = [&](const Option& next) {
        return (next.ms - now->ms) / (now->square_error - next.square_error);
      };
      for (const Option& next : options[layer]) {
        if (next.square_error >= now->square_error) continue;
        if (best == nullptr || price_of(next) < price_of(*best)) best = &next;
      }
      if (best == nullptr) break;
      price = std::max(price, price_of(*best));
      moves_.push_back({layer, best->format, price});
      now = best;
    }
  }
  std::ranges::stable_sort(moves_, {}, &Move::price);
}

Choice Retreat::After(size_t moves) const {
  Choice choice = fastest_;
  for (const Move& move : std::span(moves_).first(moves)) choice[move.layer] = move.format;
  return choice;
}

}  // namespace opserve::tuning
