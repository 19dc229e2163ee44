#include "kernels/ir/recurrent_composite.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace opserve::composites {
namespace {

// In the order of Recurrence::Cell.
constexpr std::array<std::string_view, 3> kNames = {"RNN", "GRU", "LSTM"};

// The fields that are the composite's attributes, in their order.
void ForEachAttribute(auto& recurrence, const auto& visit) {
  visit(recurrence.direction);
  visit(recurrence.couples_gates);
  visit(recurrence.linear_before_reset);
  visit(recurrence.inputs);
  visit(recurrence.clip);
  for (auto& of_direction : recurrence.activations) {
    for (auto& activation : of_direction) {
      visit(activation.kind);
      visit(activation.alpha);
      visit(activation.beta);
    }
  }
}

}  // namespace

bool IsRecurrent(const Primitive& primitive) {
  const auto* composite = std::get_if<prim::Composite>(&primitive);
  return composite != nullptr && std::ranges::count(kNames, composite->name) > 0;
}

std::optional<Recurrence> RecurrenceOf(const Primitive& primitive) {
  if (!IsRecurrent(primitive)) return std::nullopt;
  const auto& composite = std::get<prim::Composite>(primitive);
  Recurrence recurrence{.cell = static_cast<Recurrence::Cell>(
                            std::ranges::find(kNames, composite.name) - kNames.begin())};
  size_t next = 0;
  ForEachAttribute(recurrence, [&]<typename T>(T& field) {
    using Number = std::conditional_t<std::is_enum_v<T>, int, T>;
    field = static_cast<T>(static_cast<Number>(composite.attributes[next++]));
  });
  return recurrence;
}

prim::Composite ToComposite(const Recurrence& recurrence) {
  prim::Composite composite{.name = std::string(kNames[static_cast<size_t>(recurrence.cell)])};
  ForEachAttribute(recurrence,
                   [&](auto field) { composite.attributes.push_back(static_cast<double>(field)); });
  return composite;
}

int PositionOf(Recurrence::Input input, const Recurrence& recurrence) {
  return std::popcount(recurrence.inputs & ((1U << input) - 1));
}

}  // namespace opserve::composites
