// The memory that one version of a model holds, and that its runs need.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "kernels/runtime/engine.h"
#include "server/quota/quota.h"

namespace opserve::serving {

// It keeps clients' shares clear of the weights, in whatever forms they are now. Thread-safe.
class Footprint {
 public:
  // The engine and the network outlive it. Up to `concurrency` runs are under way at once.
  Footprint(const Engine& engine, const Network& network, std::set<Device*> devices,
            int64_t concurrency);
  Footprint(const Footprint&) = delete;
  Footprint& operator=(const Footprint&) = delete;
  ~Footprint();

  const std::set<Device*>& devices() const { return devices_; }

  // To be called after a run, which may have packed weights.
  void Remeasure();
  // The same, after a request.
  void NoteRun(const RunResult& run, int64_t input_bytes);
  // What requests like the largest of the last minute need at once.
  int64_t RecentRunBytes() const;

  // A session has opened the network, and so keeps it alive after the model has gone. From then on
  // the weights on `device` count in `share`, in equal parts if there are several.
  void AddHolder(const Device& device, std::weak_ptr<Quota::Reservation> share);

 private:
  using Clock = std::chrono::steady_clock;

  const Engine& engine_;
  const Network& network_;
  const std::set<Device*> devices_;
  const int64_t concurrency_;

  mutable std::mutex mutex_;
  int64_t weights_packed_ = -1;  // The engine's count, at the last measurement.
  std::map<const Device*, int64_t> set_aside_;
  std::map<const Device*, std::vector<std::weak_ptr<Quota::Reservation>>> holders_;
  int64_t run_bytes_ = 0;
  Clock::time_point run_time_;
};

}  // namespace opserve::serving
