#include "kernels/compiler/passes/fuse_maps.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/compiler/passes/rewrite.h"

namespace opserve {
namespace {

// A cheap Map is computed again in each of up to this many readers, to spare a pass over memory.
constexpr size_t kMaxRepeats = 3;

Program* ProgramOf(Node& node) {
  if (auto* map = std::get_if<prim::Map>(&node.primitive)) return &map->program;
  if (auto* reduce = std::get_if<prim::Reduce>(&node.primitive)) return &reduce->producer;
  return nullptr;
}

// The shape that a node's program runs over.
const Dims& DomainOf(const Node& node) {
  const auto* reduce = std::get_if<prim::Reduce>(&node.primitive);
  return reduce != nullptr ? reduce->domain : node.type.shape;
}

bool IsCheap(const Instruction& instruction) {
  return TraitsOf(instruction.opcode).cost == scalar::Cost::kCheap;
}

// The value of a constant with one element, if a double holds it exactly.
std::optional<double> ScalarOf(const Node& node) {
  const auto* constant = std::get_if<prim::Constant>(&node.primitive);
  if (constant == nullptr || node.type.element_count() != 1) return std::nullopt;
  const double value = constant->tensor.ToValues()[0];
  if (IsInteger(node.type.dtype) && std::abs(value) >= 0x1p53) return std::nullopt;
  return value;
}

// The large Maps that only combine far smaller tensors, with no long function, as the differences
// of all pairs of rows do.
std::vector<bool> FindOuterProducts(const Graph& graph) {
  constexpr int64_t kLarge = 1 << 20, kFarSmaller = 16;
  std::vector<bool> found(graph.size());
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    const auto* map = std::get_if<prim::Map>(&node.primitive);
    const int64_t count = node.type.element_count();
    if (map == nullptr || count < kLarge) continue;
    const auto is_small = [&](Value input) {
      const Value stored =
          Is<prim::Broadcast>(graph[input].primitive) ? graph[input].inputs[0] : input;
      return found[input] || graph[stored].type.element_count() <= count / kFarSmaller;
    };
    found[value] = std::ranges::all_of(node.inputs, is_small) &&
                   std::ranges::all_of(map->program.instructions, [](const Instruction& each) {
                     return TraitsOf(each.opcode).cost <= scalar::Cost::kDivision;
                   });
  }
  return found;
}

// Writes one program from several, computing nothing twice.
class Splicer {
 public:
  explicit Splicer(Graph& graph) : graph_(graph) {}

  // Appends the program of `node`, with that of `inlined` in place of reading it.
  int Append(Node& node, std::optional<Value> inlined) {
    std::vector<int> results;
    for (const Instruction& instruction : ProgramOf(node)->instructions) {
      if (instruction.opcode == Opcode::kInput) {
        const Value input = node.inputs[instruction.a];
        results.push_back(input == inlined ? Append(graph_.nodes[input], std::nullopt)
                                           : Read(input));
        continue;
      }
      results.push_back(Intern(instruction.Renumbered(results)));
    }
    return results.back();
  }

  // A program must read something, or nothing would give it its shape.
  bool IsValid() const {
    return !inputs.empty() && inputs.size() <= Program::kMaxInputs &&
           program.instructions.size() <= Program::kMaxInstructions;
  }

  Program program;
  Values inputs;

 private:
  int Read(Value value) {
    const DType dtype = graph_[value].type.dtype;
    if (const std::optional<double> scalar = ScalarOf(graph_[value])) {
      return Intern({.opcode = Opcode::kConstant, .dtype = dtype, .constant = *scalar});
    }
    const auto index = static_cast<int>(std::ranges::find(inputs, value) - inputs.begin());
    if (index == std::ssize(inputs)) inputs.push_back(value);
    return Intern({Opcode::kInput, dtype, index});
  }

  int Intern(const Instruction& wanted) {
    const auto key = [](const Instruction& i) {
      return std::tuple(i.opcode, i.dtype, i.a, i.b, i.c, std::bit_cast<uint64_t>(i.constant));
    };
    auto& all = program.instructions;
    const auto index = static_cast<int>(std::ranges::find(all, key(wanted), key) - all.begin());
    if (index == std::ssize(all)) all.push_back(wanted);
    return index;
  }

  Graph& graph_;
};

// Most values have one reader, which this set holds with no allocation.
using Readers = absl::flat_hash_set<Value>;

class Fuser {
 public:
  explicit Fuser(Graph graph)
      : graph_(std::move(graph)),
        readers_(graph_.size()),
        outer_products_(FindOuterProducts(graph_)) {
    for (Value value = 0; value < graph_.size(); ++value) Link(value);
    for (const Value output : graph_.outputs) readers_[output].insert(kCaller);
  }

  // From the outputs back, so that both arms of a diamond are in one reader by the time its top is.
  Graph Run() && {
    for (Value value = graph_.size() - 1; value >= 0; --value) {
      if (readers_[value].empty() || ProgramOf(graph_.nodes[value]) == nullptr) continue;
      Splice(value, std::nullopt);
      while (InlineOneInput(value)) {
      }
    }
    return Prune(std::move(graph_));
  }

 private:
  static constexpr Value kCaller = -1;

  bool InlineOneInput(Value reader) {
    Values inputs = graph_[reader].inputs;
    std::ranges::sort(inputs, std::greater());
    return std::ranges::any_of(
        inputs, [&](Value input) { return IsWorthInlining(input) && Splice(reader, input); });
  }

  bool IsWorthInlining(Value value) {
    const Node& node = graph_[value];
    const auto* map = std::get_if<prim::Map>(&node.primitive);
    const Readers& readers = readers_[value];
    if (map == nullptr || readers.size() > kMaxRepeats) return false;
    // A reader that broadcasts it would compute each element many times.
    const auto can_take_it = [&](Value reader) {
      return reader != kCaller && ProgramOf(graph_.nodes[reader]) != nullptr &&
             DomainOf(graph_[reader]) == node.type.shape;
    };
    if (!std::ranges::all_of(readers, can_take_it)) return false;
    if (outer_products_[value]) return true;
    const auto is_large = [&](Value input) { return graph_[input].type.shape == node.type.shape; };
    return readers.size() == 1 || (std::ranges::all_of(map->program.instructions, IsCheap) &&
                                   std::ranges::count_if(node.inputs, is_large) <= 1);
  }

  bool Splice(Value value, std::optional<Value> inlined) {
    Node& node = graph_.nodes[value];
    Splicer splicer(graph_);
    splicer.Append(node, inlined);
    if (!splicer.IsValid()) return false;
    Unlink(value);
    *ProgramOf(node) = std::move(splicer.program);
    node.inputs = std::move(splicer.inputs);
    Link(value);
    if (inlined) {
      node.origins = MergeOrigins(node.origins, graph_[*inlined].origins);
      if (readers_[*inlined].empty()) Unlink(*inlined);
    }
    return true;
  }

  void Link(Value reader) {
    for (const Value input : graph_[reader].inputs) readers_[input].insert(reader);
  }
  void Unlink(Value reader) {
    for (const Value input : graph_[reader].inputs) readers_[input].erase(reader);
  }

  Graph graph_;
  std::vector<Readers> readers_;
  const std::vector<bool> outer_products_;
};

}  // namespace

Graph FuseMaps(Graph graph) { return Fuser(std::move(graph)).Run(); }

}  // namespace opserve
