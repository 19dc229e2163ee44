#include "kernels/compiler/placement/layout_choice.h"

#include <algorithm>
#include <ranges>

#include "kernels/ir/builder.h"

namespace opserve {
namespace {

std::vector<bool> FindOutputBound(const Graph& graph) {
  std::vector<bool> bound(graph.size());
  for (const Value output : graph.outputs) bound[output] = true;
  for (Value value = graph.size() - 1; value >= 0; --value) {
    if (bound[value] && Is<prim::Reshape>(graph[value].primitive)) {
      bound[graph[value].inputs[0]] = true;
    }
  }
  return bound;
}

// With the rows' axis outermost: [sequence, batch, features].
Layout SequenceMajor(const TensorType& type) {
  Dims order = Iota(type.rank());
  std::rotate(order.begin(), order.end() - 2, order.end() - 1);
  return Layout::InOrder(type, order);
}

// Whether one stride steps through the matrices that `chain` makes of a tensor in `layout`. The
// chain holds views and Maps, the last one first.
bool BatchesMerge(const Graph& graph, std::span<const Value> chain, Layout layout) {
  for (const Value value : std::views::reverse(chain)) {
    const Node& node = graph[value];
    const std::optional<Layout> next = IsView(node.primitive)
                                           ? LayoutOfView(node, layout)
                                           : Layout::InOrder(node.type, layout.AxisOrder());
    if (!next) return false;
    layout = *next;
  }
  const auto leading = [](const Dims& all) { return Dims(all.begin(), all.end() - 2); };
  return LoopNest{leading(layout.shape), {leading(layout.strides)}}.Collapsed().sizes.size() == 1;
}

// Attention cuts [batch, sequence, features] into heads, and a GPU multiplies all heads of all
// samples in one call only if they are evenly spaced. They are if the product that makes them
// writes the sequence outermost.
std::vector<bool> FindSequenceMajor(const Graph& graph) {
  const std::vector<int> uses = graph.UseCounts();
  std::vector<bool> chosen(graph.size());
  for (const Node& reader : graph.nodes) {
    if (!Is<prim::MatMul>(reader.primitive)) continue;
    for (Value value : std::span(reader.inputs).first(2)) {
      Values chain;
      while (uses[value] == 1) {
        const Node& node = graph[value];
        const auto lead = std::ranges::find_if(node.inputs, [&](Value input) {
          return IsView(node.primitive) ||
                 (Is<prim::Map>(node.primitive) && graph[input].type.shape == node.type.shape);
        });
        if (lead == node.inputs.end()) break;
        chain.push_back(std::exchange(value, *lead));
      }
      const Node& writer = graph[value];
      const auto* product = std::get_if<prim::MatMul>(&writer.primitive);
      if (product == nullptr || product->epilogue.residual || uses[value] != 1) continue;
      chosen[value] = !BatchesMerge(graph, chain, Layout::RowMajor(writer.type)) &&
                      BatchesMerge(graph, chain, SequenceMajor(writer.type));
    }
  }
  return chosen;
}

}  // namespace

bool RepeatsElements(const Layout& layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 0) return true;
  }
  return false;
}

std::optional<Layout> LayoutOfView(const Node& view, const Layout& base) {
  if (Is<prim::Reshape>(view.primitive)) return base.Reshaped(view.type.shape);
  Dims strides = Is<prim::Broadcast>(view.primitive) ? base.BroadcastStrides() : base.strides;
  if (const auto* transpose = std::get_if<prim::Transpose>(&view.primitive)) {
    std::ranges::transform(transpose->permutation, strides.begin(),
                           [&](int64_t axis) { return base.strides[axis]; });
  }
  if (const auto* slice = std::get_if<prim::Slice>(&view.primitive))
    strides[slice->axis] *= slice->step;
  return Layout{view.type, std::move(strides)};
}

LayoutChoice::LayoutChoice(const Graph& graph)
    : graph_(graph),
      output_bound_(FindOutputBound(graph)),
      sequence_major_(FindSequenceMajor(graph)) {}

Layout LayoutChoice::OutputOf(Value value, std::span<const Layout> inputs) const {
  const Node& node = graph_[value];
  if (sequence_major_[value]) return SequenceMajor(node.type);
  // It follows the largest input, so that a chain of kernels stays in one layout.
  auto lead = inputs.begin();
  if (Is<prim::Map, prim::Reduce>(node.primitive)) {
    lead = std::ranges::max_element(inputs, {}, [](const Layout& input) {
      return RepeatsElements(input) ? 0 : input.element_count();
    });
  }
  if (output_bound_[value] || Is<prim::MatMul, prim::Custom>(node.primitive) ||
      lead->rank() != node.type.rank() || RepeatsElements(*lead)) {
    return Layout::RowMajor(node.type);
  }
  return Layout::InOrder(node.type, lead->AxisOrder());
}

}  // namespace opserve
