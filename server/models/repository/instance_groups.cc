#include "server/models/repository/instance_groups.h"

#include <algorithm>

#include "server/errors/errors.h"

namespace opserve::serving {
namespace {

using Group = inference::ModelInstanceGroup;

absl::Status CheckGpus(const Group& group, int gpu) {
  if (group.gpus().empty()) return absl::OkStatus();
  if (group.kind() != Group::KIND_GPU && group.kind() != Group::KIND_AUTO) {
    return Error(Reason::kInvalidFile, "instance_group has gpus, but its kind is {}",
                 Group::Kind_Name(group.kind()));
  }
  if (std::ranges::count(group.gpus(), gpu) == group.gpus_size()) return absl::OkStatus();
  return Error(Reason::kUnsupported,
               "instance_group has gpus [{}], but this server uses only GPU {}; remove gpus, or "
               "start a server for each GPU with --device",
               fmt::join(group.gpus(), ", "), gpu);
}

}  // namespace

absl::StatusOr<const Backend*> ChooseBackend(const inference::ModelConfig& config,
                                             const Engine& engine, int gpu) {
  const auto& groups = config.instance_group();
  for (const Group& group : groups) RETURN_IF_ERROR(CheckGpus(group, gpu));
  for (const Group& group : groups) {
    if (group.kind() != Group::KIND_GPU && group.gpus().empty()) continue;
    return About("instance_group", group.gpus().empty() ? "KIND_GPU" : "gpus",
                 engine.FindBackend("cuda"));
  }
  const bool is_on_cpu =
      !groups.empty() && std::ranges::count(groups, Group::KIND_CPU, &Group::kind) == groups.size();
  return engine.FindBackend(is_on_cpu ? "cpu" : "auto");
}

void CompleteInstanceGroups(inference::ModelConfig& config, const Backend& backend) {
  if (config.instance_group().empty()) {
    // One batch at a time gives the queue the time to fill.
    const bool batches = config.has_dynamic_batching() ||
                         (config.has_sequence_batching() && config.max_batch_size() > 1);
    config.add_instance_group()->set_count(batches ? 1 : backend.slot_count());
  }
  for (Group& group : *config.mutable_instance_group()) {
    if (group.name().empty()) group.set_name(config.name());
    group.set_count(std::max(group.count(), 1));
    if (group.kind() == Group::KIND_AUTO) {
      group.set_kind(backend.device().is_host() ? Group::KIND_CPU : Group::KIND_GPU);
    }
  }
}

}  // namespace opserve::serving
