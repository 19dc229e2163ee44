// What the server's flags decide about serving, and what serving reports back.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/quota/quota.h"
#include "server/tracing/options.h"

namespace opserve::serving {

enum class ControlMode {
  kNone,  // Every model is loaded at the start, and none can be loaded, unloaded or saved later.
  kExplicit,  // Models are loaded, unloaded and saved on request.
  kPoll,      // Models are loaded and unloaded as their folders change.
};

// One inference request that reached a loaded model, once it has ended.
struct RequestRecord {
  std::string_view model;
  int64_t version = 0;
  std::string_view id;  // The caller's text.
  absl::Status status;
  // The first holds the others, which are zero after a failure.
  std::chrono::nanoseconds total{}, queue{}, compute_input{}, compute_infer{}, compute_output{};
  bool is_cache_hit = false;
  std::optional<std::chrono::nanoseconds> cache;  // Unset if the response cache was not asked.
};

// What a model's configuration is completed and checked with.
struct ConfigRules {
  bool auto_completes = true;      // Or else an imported model must list its inputs and outputs.
  int default_max_batch_size = 4;  // For a model that can batch and does not say how far.
  int gpu = 0;                     // The one that the server uses, if it has any.
};

struct ServingOptions {
  std::vector<std::filesystem::path> repositories;  // Networks are saved into the first.
  ControlMode control_mode = ControlMode::kNone;
  std::vector<std::string> startup_models;  // In explicit mode. "*" is all of them.
  bool strict_readiness = false;            // Whether a model that failed makes the server unready.
  bool allow_shared_memory = false;
  int64_t max_queue = 256;  // Requests that may wait for each version of a model.
  ConfigRules config_rules;
  std::chrono::milliseconds poll_interval = std::chrono::seconds(15);
  int64_t cache_bytes = 0;  // Of the response cache.
  tracing::Options tracing;

  // These are called on the request's thread, and may be empty.
  // Opens a reservation in a client's quota of a device's memory, for a sequence's state.
  std::function<absl::StatusOr<std::shared_ptr<Quota::Reservation>>(const std::string& client,
                                                                    const Device&)>
      open_charge;
  std::function<void(const RequestRecord&)> on_request;
  std::function<void(const absl::Status&)> on_device_lost;
};

}  // namespace opserve::serving
