#include "kernels/diagnosis/reproduce.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/diagnosis/subgraph.h"

namespace opserve::diagnosis {
namespace {

// How many times a reproducer that passes takes in the nodes that feed it.
constexpr int kMaxGrowth = 4;

using Nodes = std::vector<int>;

// From the smallest to the largest, each in the order of execution.
std::vector<Nodes> NodeSetsFor(const Network& network, const Finding& finding) {
  const std::vector<Stop> ancestry = WalkTo(network, {&finding.output, 1});
  Nodes nodes = finding.nodes;
  if (nodes.empty()) {
    for (const Stop& stop : ancestry) nodes.push_back(stop.node);
  }
  std::vector<Nodes> node_sets = {nodes};
  while (std::ssize(node_sets) <= kMaxGrowth) {
    const absl::flat_hash_set<int> members(nodes.begin(), nodes.end());
    const std::vector<std::string> boundary = BoundaryOf(network, nodes);
    nodes.clear();
    for (const Stop& stop : ancestry) {
      const bool feeds = std::ranges::find_first_of(stop.outputs, boundary) != stop.outputs.end();
      if (feeds || members.contains(stop.node)) nodes.push_back(stop.node);
    }
    if (nodes == node_sets.back()) break;
    node_sets.push_back(nodes);
  }
  return node_sets;
}

// The comparison kept no values, so the reference computes them again.
absl::StatusOr<Scope> Recompute(const Subject& subject, std::span<const std::string> wanted) {
  ASSIGN_OR_RETURN(Scope scope, ScopeOf(subject.network, subject.inputs, subject.options.vmap,
                                        subject.engine.reference().device()));
  for (const Stop& stop : WalkTo(subject.network, wanted)) {
    ASSIGN_OR_RETURN(const Subnetwork subnetwork,
                     Subnetwork::Cut(subject, {&stop.node, 1}, stop.outputs, scope));
    ASSIGN_OR_RETURN(const RunResult result, subnetwork.RunReference(scope));
    subnetwork.Store(result.outputs, scope);
    for (const std::string& name : stop.last_read) scope.erase(name);
  }
  return scope;
}

// What the nodes are allowed together, so that the test passes once the fault is gone.
Tolerance ToleranceOf(const Nodes& nodes, const Comparison& comparison, const Tensor& want) {
  const absl::flat_hash_set<int> members(nodes.begin(), nodes.end());
  double normwise = 0;
  for (const NodeComparison& row : comparison.nodes) {
    if (members.contains(row.node)) normwise += row.own.tolerance;
  }
  return {.atol = normwise * PeakOf(want)};
}

absl::StatusOr<Reproducer> TryOut(const Subject& subject, const Comparison& comparison,
                                  const Nodes& nodes, const Scope& scope) {
  const std::string& output = comparison.findings.front().output;
  const Tensor& want = scope.at(output).tensor;
  ASSIGN_OR_RETURN(const Subnetwork subnetwork, Subnetwork::Cut(subject, nodes, {output}, scope));
  Reproducer result{.network = subnetwork.network().spec(),
                    .expected = {want},
                    .options = subnetwork.Adapt(subject.options),
                    .tolerance = subject.tolerance.value_or(ToleranceOf(nodes, comparison, want))};
  result.tolerance = comparison.findings.front().tolerance.value_or(result.tolerance);
  ASSIGN_OR_RETURN(result.inputs, subnetwork.InputsFrom(scope));
  const absl::StatusOr<RunResult> run = subnetwork.Run(scope, subject.options);
  if (!absl::IsInvalidArgument(run.status())) RETURN_IF_ERROR(run.status());
  const Allowance allowance{.rtol = result.tolerance.rtol, .atol = result.tolerance.atol};
  result.fails = !run.ok() || Measure(run->outputs[0], want, allowance).is_over();
  return result;
}

}  // namespace

absl::StatusOr<Reproducer> Reproduce(const Subject& subject, const Comparison& comparison) {
  const Finding& finding = comparison.findings.front();
  const std::vector<Nodes> node_sets = NodeSetsFor(subject.network, finding);
  std::vector<std::string> wanted = {finding.output};
  for (const Nodes& nodes : node_sets) {
    std::ranges::move(BoundaryOf(subject.network, nodes), std::back_inserter(wanted));
  }
  ASSIGN_OR_RETURN(const Scope scope, Recompute(subject, wanted));
  std::optional<Reproducer> smallest;
  for (const Nodes& nodes : node_sets) {
    ASSIGN_OR_RETURN(Reproducer reproducer, TryOut(subject, comparison, nodes, scope));
    if (reproducer.fails) return reproducer;
    if (!smallest) smallest = std::move(reproducer);
  }
  return *std::move(smallest);
}

}  // namespace opserve::diagnosis
