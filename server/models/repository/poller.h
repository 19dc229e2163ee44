// Loads and unloads models as their folders change, for --model-control-mode poll.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <thread>

#include "server/models/repository/registry.h"

namespace opserve::serving {

// So as to take no half-written model, it acts on a folder only once that is the same at two looks
// in a row, and serves it only if it is still the same after the load.
class Poller {
 public:
  // What the folders hold now is taken to be what the start will load. `registry` outlives it.
  explicit Poller(Registry& registry) : registry_(registry), settled_(Survey()), seen_(settled_) {}

  // Looks every `interval` on a thread of its own, until it is destroyed.
  void Start(std::chrono::milliseconds interval);
  void Look(const RequestContext& request_context = {});

 private:
  // By model, the name, the size and the times of each of its files.
  using Listings = std::map<std::string, std::string>;

  std::string ListingOf(const std::string& name) const;
  Listings Survey() const;
  bool Refresh(const std::string& name, const RequestContext& request_context);

  Registry& registry_;
  Listings settled_, seen_;  // When it last acted on each, and at the last look.
  bool was_readable_ = true;
  std::jthread thread_;
};

}  // namespace opserve::serving
