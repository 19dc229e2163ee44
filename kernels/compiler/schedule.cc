#include "kernels/compiler/schedule.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

#include "kernels/compiler/growing_values.h"
#include "kernels/compiler/run_keys.h"
#include "kernels/ir/key.h"
#include "kernels/ops/onnx/loop_attrs.h"
#include "kernels/ops/registry.h"

namespace opserve {
namespace {

using Kind = Call::Kind;
using Numbers = std::vector<int>;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidNetwork, format, std::forward<Args>(args)...);
}

// Those of `node`, in the order of `names`.
absl::StatusOr<std::vector<const Subgraph*>> SubgraphsOf(const NodeSpec& node,
                                                         std::vector<std::string_view> names) {
  std::vector<const Subgraph*> found;
  for (const std::string_view name : names) {
    const auto subgraph = std::ranges::find(node.subgraphs, name, &Subgraph::name);
    if (subgraph == node.subgraphs.end()) return Invalid("it needs the subgraph {}", name);
    found.push_back(&*subgraph);
  }
  if (node.subgraphs.size() == names.size()) return found;
  if (names.empty()) return Invalid("only onnx.If and onnx.Loop take subgraphs");
  return Invalid("it has {} subgraphs, but takes only {}", node.subgraphs.size(),
                 fmt::join(names, " and "));
}

class Scheduler {
 public:
  explicit Scheduler(const NetworkSpec& spec) : spec_(spec) {}

  absl::StatusOr<Schedule> Run() && {
    std::vector<std::string> names;
    Numbers given;
    for (const NamedType& input : spec_.inputs) {
      names.push_back(input.name);
      given.push_back(AddValues(1, {}));
    }
    // Exporters repeat the same few small constants in every layer.
    absl::flat_hash_map<std::string, int> first_equal;
    for (const auto& [name, tensor] : spec_.parameters) {
      std::string key;
      KeyWriter writer(key);
      WriteKey(prim::Constant{tensor}, writer);
      names.push_back(name);
      const int value = AddValues(1, {.is_static = true});
      given.push_back(first_equal.try_emplace(std::move(key), value).first->second);
    }
    ASSIGN_OR_RETURN(schedule_.outputs,
                     AddGraph(names, given, spec_.nodes, spec_.outputs, nullptr));
    KeepUntilNext(schedule_.outputs);
    MarkGrowingValues(schedule_);
    return std::move(schedule_);
  }

 private:
  int next_position() const { return static_cast<int>(schedule_.calls.size()); }

  int AddValues(size_t count, Schedule::ValueInfo info) {
    schedule_.values.resize(schedule_.values.size() + count, info);
    return static_cast<int>(schedule_.values.size() - count);
  }

  void KeepUntilNext(std::span<const int> values) {
    for (const int value : values) schedule_.values[value].last_use = next_position();
  }

  int Add(Call call) {
    KeepUntilNext(call.inputs);
    call.node = outer_node_;
    call.nested = nested_;
    schedule_.calls.push_back(std::move(call));
    return next_position() - 1;
  }

  static Numbers Range(int first, size_t count) {
    Numbers values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
  }

  // Gives the values of its outputs. `subgraph` is null for the network itself.
  absl::StatusOr<Numbers> AddGraph(std::span<const std::string> names, std::span<const int> given,
                                   std::span<const NodeSpec> nodes,
                                   std::span<const std::string> outputs, const Subgraph* subgraph) {
    ASSIGN_OR_RETURN(const std::vector<size_t> order, ExecutionOrder(names, nodes, outputs));
    absl::flat_hash_map<std::string_view, int> values;
    for (size_t i = 0; i < names.size(); ++i) values.emplace(names[i], given[i]);
    const auto values_of = [&](std::span<const std::string> some) {
      Numbers numbers(some.size());
      std::ranges::transform(some, numbers.begin(), [&](auto& name) { return values.at(name); });
      return numbers;
    };
    for (const size_t index : order) {
      const NodeSpec& node = nodes[index];
      if (subgraph == nullptr) outer_node_ = schedule_.order.emplace_back(static_cast<int>(index));
      const std::optional<Call::Nested> enclosing = nested_;
      if (subgraph != nullptr) nested_ = {subgraph, static_cast<int>(index)};
      const absl::StatusOr<int> first = AddNode(node, values_of(node.inputs));
      if (!first.ok()) {
        return subgraph == nullptr ? BlameNode(first.status(), spec_, static_cast<int>(index))
                                   : WithContext(first.status(), DescribeNode(index, node));
      }
      nested_ = enclosing;
      for (int value = *first; const std::string& name : node.outputs)
        values.emplace(name, value++);
    }
    return values_of(outputs);
  }

  absl::StatusOr<Numbers> AddSubgraph(const Subgraph& subgraph, std::span<const int> given) {
    if (subgraph.inputs.size() != given.size()) {
      return Invalid("{} has {} inputs, but the node gives it {}", subgraph.name,
                     subgraph.inputs.size(), given.size());
    }
    absl::StatusOr<Numbers> outputs =
        AddGraph(subgraph.inputs, given, subgraph.nodes, subgraph.outputs, &subgraph);
    if (!outputs.ok()) return WithContext(outputs.status(), subgraph.name);
    return outputs;
  }

  // Gives the value of its first output.
  absl::StatusOr<int> AddNode(const NodeSpec& node, Numbers inputs) {
    ASSIGN_OR_RETURN(std::shared_ptr<const Op> op, OpOf(node));
    if (node.op == "onnx.If") return AddIf(node, inputs);
    if (node.op == "onnx.Loop") return AddLoop(node, inputs);
    RETURN_IF_ERROR(SubgraphsOf(node, {}).status());
    // A call would count as a reader of a value that a loop only passes on.
    if (nested_ && node.op == "onnx.Identity" && inputs.size() == 1 && node.outputs.size() == 1) {
      return inputs[0];
    }
    const bool is_static =
        std::ranges::all_of(inputs, [&](int value) { return schedule_.values[value].is_static; }) &&
        !MayDraw(*op, inputs.size());
    const int first =
        AddValues(node.outputs.size(), {.producer = next_position(), .is_static = is_static});
    Add({.op = std::move(op),
         .inputs = std::move(inputs),
         .first_output = first,
         .output_count = node.outputs.size()});
    return first;
  }

  absl::StatusOr<std::shared_ptr<const Op>> OpOf(const NodeSpec& node) {
    std::string key = fmt::format("{:?}", node.op);
    for (const auto& [name, attr] : node.attrs) key += fmt::format("{:?}{}", name, format_as(attr));
    std::shared_ptr<const Op>& op = ops_[key];
    if (op == nullptr) {
      ASSIGN_OR_RETURN(op, CreateOp(node.op, node.attrs));
    }
    return op;
  }

  absl::StatusOr<int> AddIf(const NodeSpec& node, std::span<const int> inputs) {
    ASSIGN_OR_RETURN(const auto branches, SubgraphsOf(node, {"then_branch", "else_branch"}));
    if (inputs.empty()) return Invalid("it needs the input cond");
    schedule_.has_branches = true;
    const size_t count = node.outputs.size();
    const int first = AddValues(count, {});
    const int fork = Add({.kind = Kind::kBranch, .inputs = {inputs[0]}});
    Numbers joins;
    for (const Subgraph* branch : branches) {
      ASSIGN_OR_RETURN(Numbers outputs, AddSubgraph(*branch, inputs.subspan(1)));
      if (outputs.size() != count) {
        return Invalid("{} has {} outputs, but the node names {}", branch->name, outputs.size(),
                       count);
      }
      joins.push_back(Add({.kind = Kind::kJoin,
                           .inputs = std::move(outputs),
                           .first_output = first,
                           .output_count = count}));
    }
    schedule_.calls[fork].target = joins[0] + 1;
    for (const int join : joins) schedule_.calls[join].target = next_position();
    return first;
  }

  absl::StatusOr<int> AddLoop(const NodeSpec& node, std::span<const int> inputs) {
    ASSIGN_OR_RETURN(const auto bodies, SubgraphsOf(node, {"body"}));
    AttrVisitor parser(node.attrs);
    const ops::onnx::LoopAttrs attrs = Visited(ops::onnx::LoopAttrs(), parser);
    ASSIGN_OR_RETURN(Types scan_types, attrs.ScanTypes());
    const auto captured = static_cast<size_t>(attrs.captured);
    if (inputs.size() < 2 + captured) {
      return Invalid("it needs the inputs M and cond, and {} captured ones, but has {} in all",
                     captured, inputs.size());
    }
    schedule_.has_loops = true;
    const std::span<const int> own = inputs.first(inputs.size() - captured);
    const int begin = Add({.kind = Kind::kLoopBegin,
                           .inputs = {own.begin(), own.end()},
                           .first_output = AddValues(own.size(), {}),
                           .output_count = own.size(),
                           .scan_types = std::move(scan_types)});
    Numbers given = Range(schedule_.calls[begin].first_output, own.size());
    given.insert(given.end(), inputs.end() - captured, inputs.end());
    ASSIGN_OR_RETURN(Numbers outputs, AddSubgraph(*bodies[0], given));
    const size_t carried = own.size() - 2, count = node.outputs.size();
    if (count < carried) {
      return Invalid("it carries {} values, but names only {} outputs", carried, count);
    }
    if (outputs.size() != 1 + count) {
      return Invalid("body has {} outputs, but needs {}: cond, and one for each of the node's",
                     outputs.size(), 1 + count);
    }
    const int first = AddValues(count, {});
    const int end = Add({.kind = Kind::kLoopEnd,
                         .inputs = std::move(outputs),
                         .first_output = first,
                         .output_count = count,
                         .target = begin});
    schedule_.calls[begin].target = end;
    KeepUntilNext(inputs.last(captured));  // The next iteration reads them again.
    return first;
  }

  const NetworkSpec& spec_;
  Schedule schedule_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Op>> ops_;
  int outer_node_ = 0;
  std::optional<Call::Nested> nested_;
};

}  // namespace

absl::StatusOr<Schedule> Schedule::Of(const NetworkSpec& spec) { return Scheduler(spec).Run(); }

absl::Status BlameNode(const absl::Status& status, const NetworkSpec& spec, int node) {
  const absl::Status detailed = WithDetail(status, "op", spec.nodes[node].op);
  return WithContext(WithDetail(detailed, "node", fmt::to_string(node)),
                     DescribeNode(node, spec.nodes[node]));
}

absl::Status BlameNested(const absl::Status& status, const std::optional<Call::Nested>& nested) {
  if (!nested) return status;
  const auto [subgraph, node] = *nested;
  return WithContext(WithContext(status, DescribeNode(node, subgraph->nodes[node])),
                     subgraph->name);
}

}  // namespace opserve
