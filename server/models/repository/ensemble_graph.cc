#include "server/models/repository/ensemble_graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace opserve::serving {
namespace {

using inference::ModelConfig;
using Names = std::vector<std::string>;

constexpr int kMaxSteps = 1024;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Error(Reason::kInvalidNetwork, format, std::forward<Args>(args)...);
}

absl::Status CheckMadeOnce(const ModelConfig& config) {
  const auto& steps = config.ensemble_scheduling().step();
  std::map<std::string, std::string> makers;
  for (const auto& input : config.input()) makers[input.name()] = "the request";
  for (int i = 0; i < steps.size(); ++i) {
    for (const auto& [output, tensor] : steps[i].output_map()) {
      const auto [maker, is_new] = makers.emplace(tensor, DescribeStep(config, i));
      if (is_new) continue;
      return Invalid("the tensor {:?} comes from both {} and {}", tensor, maker->second,
                     DescribeStep(config, i));
    }
  }
  for (int i = 0; i < steps.size(); ++i) {
    for (const auto& [input, tensor] : steps[i].input_map()) {
      if (makers.contains(tensor)) continue;
      return Invalid("{} reads {:?}, which is no input of the ensemble and no step's output",
                     DescribeStep(config, i), tensor);
    }
  }
  for (const auto& output : config.output()) {
    if (!makers.contains(output.name())) return Invalid("no step gives output {:?}", output.name());
  }
  return absl::OkStatus();
}

void NoteLastReads(const ModelConfig& config, std::vector<Wave>& waves) {
  std::map<std::string, Wave*> last;
  for (Wave& wave : waves) {
    for (const int index : wave.steps) {
      const auto& step = config.ensemble_scheduling().step(index);
      for (const auto& [name, tensor] : step.input_map()) last[tensor] = &wave;
      for (const auto& [name, tensor] : step.output_map()) last[tensor] = &wave;
    }
  }
  for (const auto& output : config.output()) last.erase(output.name());
  for (const auto& [tensor, wave] : last) wave->last_read.push_back(tensor);
}

class MemberWalk {
 public:
  explicit MemberWalk(absl::FunctionRef<Names(const std::string&)> members_of)
      : members_of_(members_of) {}

  absl::Status Visit(const std::string& name, const Names& members) {
    path_.push_back(name);
    for (const std::string& member : members) {
      if (const auto first = std::ranges::find(path_, member); first != path_.end()) {
        return Invalid("these ensembles form a cycle: {:?} -> {:?}",
                       fmt::join(first, path_.end(), " -> "), member);
      }
      if (std::ssize(path_) > kMaxEnsembleDepth) {
        return Invalid("ensembles may be nested {} deep, and {:?} is deeper", kMaxEnsembleDepth,
                       name);
      }
      if (!seen_.insert(member).second) continue;
      RETURN_IF_ERROR(Visit(member, members_of_(member)));
      order.push_back(member);
    }
    path_.pop_back();
    return absl::OkStatus();
  }

  Names order;

 private:
  absl::FunctionRef<Names(const std::string&)> members_of_;
  Names path_;
  std::set<std::string> seen_;
};

}  // namespace

absl::StatusOr<std::vector<Wave>> WavesOf(const ModelConfig& config) {
  const auto& steps = config.ensemble_scheduling().step();
  if (steps.empty() || steps.size() > kMaxSteps) {
    return Invalid("ensemble_scheduling must have 1 to {} steps, got {}", kMaxSteps, steps.size());
  }
  RETURN_IF_ERROR(CheckMadeOnce(config));
  std::set<std::string> made;
  for (const auto& input : config.input()) made.insert(input.name());
  std::vector<int> left(steps.size());
  std::iota(left.begin(), left.end(), 0);
  std::vector<Wave> waves;
  while (!left.empty()) {
    std::vector<int>& ready = waves.emplace_back().steps;
    for (const int step : left) {
      const auto is_made = [&](const auto& input) { return made.contains(input.second); };
      if (ready.size() < Wave::kMaxSteps && std::ranges::all_of(steps[step].input_map(), is_made)) {
        ready.push_back(step);
      }
    }
    if (ready.empty()) {
      Names names;
      for (const int step : left) names.push_back(DescribeStep(config, step));
      return Invalid("a cycle keeps these from running: {}", fmt::join(names, ", "));
    }
    for (const int step : ready) {
      std::erase(left, step);
      for (const auto& [output, tensor] : steps[step].output_map()) made.insert(tensor);
    }
  }
  NoteLastReads(config, waves);
  return waves;
}

std::string DescribeStep(const ModelConfig& config, int step) {
  return fmt::format("step {} (model {:?})", step + 1,
                     config.ensemble_scheduling().step(step).model_name());
}

Names MembersOf(const ModelConfig& config) {
  Names names;
  for (const auto& step : config.ensemble_scheduling().step()) names.push_back(step.model_name());
  return names;
}

absl::StatusOr<Names> AllMembersOf(const ModelConfig& config,
                                   absl::FunctionRef<Names(const std::string&)> members_of) {
  MemberWalk walk(members_of);
  RETURN_IF_ERROR(walk.Visit(config.name(), MembersOf(config)));
  return std::move(walk.order);
}

}  // namespace opserve::serving
