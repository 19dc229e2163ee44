#include "client/workload/executor.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <deque>
#include <set>

#include "client/lib/bridge.h"
#include "kernels/core/network_spec.h"
#include "kernels/core/seeds.h"

namespace opserve::client::workload {
namespace {

using internal::InContext;
using internal::Throw;
using internal::ToCore;

// How far the calls may run ahead of their replies, and so past a node that fails.
constexpr size_t kMaxUncheckedNodes = 16;

// What an eager call does for the network.
struct Origin {
  std::string description;
  std::optional<size_t> node_index;
};

// Words the error of an eager call as the server words that of a node.
[[noreturn]] void Blame(const Origin& origin, const Error& error) {
  Error::Details details = error.details();
  if (origin.node_index) details.emplace("node", std::to_string(*origin.node_index));
  const std::string op_prefix = error.op() + ": ";
  throw Error(error.code(),
              fmt::format("{}: {}", origin.description, absl::StripPrefix(error.what(), op_prefix)),
              std::move(details));
}

// Checks replies in order, so that an error names the node that caused it.
class ReplyWindow {
 public:
  void Add(Origin origin, const Tensor& output) {
    unchecked_.emplace_back(std::move(origin), output.Waiter());
    if (unchecked_.size() > kMaxUncheckedNodes) CheckOldest();
  }

  void CheckAll() {
    while (!unchecked_.empty()) CheckOldest();
  }

  // Checks the rest, and gives the statistics of all the nodes together.
  RunStats Finish() {
    CheckAll();
    return total_;
  }

 private:
  void CheckOldest() {
    const auto& [origin, wait] = unchecked_.front();
    RunStats stats;
    try {
      stats = wait();
    } catch (const Error& error) {
      Blame(origin, error);
    }
    total_.backend = stats.backend;
    total_.precision = stats.precision;
    total_.compute_ms += stats.compute_ms;
    total_.plan_cached &= stats.plan_cached;
    total_.fallbacks.insert(total_.fallbacks.end(), stats.fallbacks.begin(), stats.fallbacks.end());
    unchecked_.pop_front();
  }

  std::deque<std::pair<Origin, std::function<RunStats()>>> unchecked_;
  RunStats total_{.plan_cached = true};
};

class EagerNetwork {
 public:
  EagerNetwork(Client client, const NetworkBuilder& network, CallOptions options)
      : client_(std::move(client)),
        options_(std::move(options)),
        vmap_(std::exchange(options_.vmap, std::nullopt)),
        inputs_(network.inputs()),
        outputs_(network.outputs()) {
    Schedule(network);
    for (const auto& [name, value] : network.parameters()) {
      parameters_.emplace(name, Upload("parameter", name, value));
    }
  }

  RunResult operator()(const Inputs& given) const {
    RunResult result;
    const auto body = [&](const std::vector<Tensor>& inputs) { return CallNodes(inputs, result); };
    const std::vector<Tensor> inputs = UploadInputs(given);
    const std::vector<Tensor> outputs =
        vmap_ ? client_.Map(*vmap_, inputs, body, options_) : body(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      result.outputs.emplace(outputs_[i], outputs[i].Download());
    }
    return result;
  }

 private:
  struct Step {
    Node node;
    Origin origin;
    std::vector<std::string> last_uses;  // The values that nothing after this step needs.
  };

  void Schedule(const NetworkBuilder& network) {
    for (const NamedType& input : inputs_) given_names_.push_back(input.name);
    for (const auto& parameter : network.parameters()) given_names_.push_back(parameter.first);
    std::vector<NodeSpec> specs;
    for (const Node& node : network.nodes()) specs.push_back({node.op, node.inputs, node.outputs});
    for (const size_t index : internal::Unwrap(ExecutionOrder(given_names_, specs, outputs_))) {
      steps_.push_back({network.nodes()[index], {DescribeNode(index, specs[index]), index}});
    }

    std::set<std::string_view> needed_later(outputs_.begin(), outputs_.end());
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      for (const auto* names : {&step->node.inputs, &step->node.outputs}) {
        for (const std::string& name : *names) {
          if (needed_later.insert(name).second) step->last_uses.push_back(name);
        }
      }
    }
  }

  Tensor Upload(std::string_view role, std::string_view name, const Operand& value) const {
    return InContext(fmt::format("{} {:?}", role, name),
                     [&] { return client_.Upload(value, options_); });
  }

  // In the network's order.
  std::vector<Tensor> UploadInputs(const Inputs& given) const {
    for (const auto& entry : given) {
      if (std::ranges::count(inputs_, entry.first, &NamedType::name) == 0) {
        Throw(Reason::kInvalidRequest, "the network has no input {:?}", entry.first);
      }
    }
    std::vector<Tensor> inputs;
    for (const auto& [name, type] : inputs_) {
      const auto found = given.find(name);
      if (found == given.end()) Throw(Reason::kInvalidRequest, "input {:?} is missing", name);
      inputs.push_back(Upload("input", name, found->second));
    }
    return inputs;
  }

  std::vector<Tensor> Call(const Node& node, const Origin& origin,
                           const std::vector<Tensor>& inputs, ReplyWindow& replies) const {
    if (node.subgraphs.empty()) {
      CallOptions options = options_;
      if (options.seed && !node.outputs.empty()) {  // So that it draws as it does in a graph.
        options.seed = SeedOfNode(*options.seed, node.outputs[0]);
      }
      return InContext(origin.description, [&] {
        return client_.CallMany(node.op, {inputs.begin(), inputs.end()}, std::ssize(node.outputs),
                                node.attrs, options);
      });
    }
    // This call waits for its inputs, and must not be blamed for their errors.
    replies.CheckAll();
    try {
      return client_.CallNode(node, inputs, options_);
    } catch (const Error& error) {
      Blame(origin, error);
    }
  }

  // Under vmap, `inputs` and the results stand for one slice each.
  std::vector<Tensor> CallNodes(const std::vector<Tensor>& inputs, RunResult& result) const {
    std::map<std::string, Tensor> values = parameters_;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [name, declared] = inputs_[i];
      const absl::Status fits = CheckInput({name, ToCore(declared)}, ToCore(inputs[i].Type()));
      if (!fits.ok()) Throw(vmap_ ? WithContext(fits, "vmap: in one slice") : fits);
      values.emplace(name, inputs[i]);
    }

    ReplyWindow replies;
    for (const auto& [node, origin, last_uses] : steps_) {
      std::vector<Tensor> operands;
      operands.reserve(node.inputs.size());
      for (const std::string& name : node.inputs) operands.push_back(values.at(name));
      const std::vector<Tensor> made = Call(node, origin, operands, replies);
      for (size_t i = 0; i < made.size(); ++i) values.emplace(node.outputs[i], made[i]);
      for (const std::string& name : last_uses) values.erase(name);
      replies.Add(origin, made.front());
    }

    std::vector<Tensor> outputs;
    for (const std::string& name : outputs_) {
      outputs.push_back(values.at(name));
      // No op has applied the precision to an output that is an input or a parameter itself.
      if (std::ranges::count(given_names_, name) == 0) continue;
      outputs.back() = client_.Call("Identity", {outputs.back()}, {}, options_);
      replies.Add({fmt::format("output {:?}", name)}, outputs.back());
    }
    result.stats = replies.Finish();
    return outputs;
  }

  Client client_;
  CallOptions options_;
  std::optional<Vmap> vmap_;
  std::vector<NamedType> inputs_;
  std::vector<std::string> outputs_;
  std::vector<std::string> given_names_;  // Of the inputs and the parameters.
  std::map<std::string, Tensor> parameters_;
  std::vector<Step> steps_;
};

}  // namespace

std::string_view NameOf(Mode mode) { return mode == Mode::kEager ? "eager" : "graph"; }

std::optional<Mode> ModeNamed(std::string_view name) {
  for (const Mode mode : {Mode::kEager, Mode::kGraph}) {
    if (name == NameOf(mode)) return mode;
  }
  return std::nullopt;
}

Executor MakeExecutor(Mode mode, const Client& client, const NetworkBuilder& network,
                      const CallOptions& options) {
  if (mode == Mode::kEager) return EagerNetwork(client, network, options);
  return [built = client.Build(network, options), options](const Inputs& inputs) {
    return built.Run(inputs, options);
  };
}

}  // namespace opserve::client::workload
