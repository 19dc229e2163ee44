// The memory that one version of a model holds, and that its runs need.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "kernels/engine/engine.h"
#include "server/quota/quota.h"

namespace opserve::serving {

// It keeps clients' quotas clear of the weights, and of the forms that one run needs. Any further
// forms are a cache. Thread-safe.
class Footprint {
 public:
  // The network outlives it. Up to `concurrency` runs are under way at once.
  Footprint(const Network& network, std::set<Device*> devices, int64_t concurrency);
  Footprint(const Footprint&) = delete;
  Footprint& operator=(const Footprint&) = delete;
  ~Footprint();

  const std::set<Device*>& devices() const { return devices_; }

  // To be called once a plan has been compiled, or has packed weights. It walks all the weights.
  void Remeasure(const CompiledPlan& compiled);
  // To be called after each run of requests.
  void NoteRun(const Plan& plan, int64_t input_bytes);
  // What requests like the largest of the last minute need at once.
  int64_t RecentRunBytes() const;
  // What it holds on `device` beyond what is set aside.
  int64_t SpareBytes(const Device& device) const;

  // A session has opened the network, and so keeps it alive after the model has gone. From then on
  // the weights on `device` count in `reservation`, in equal parts if there are several, until the
  // result dies.
  std::shared_ptr<void> AddHolder(const Device& device,
                                  std::shared_ptr<Quota::Reservation> reservation);

 private:
  using Clock = std::chrono::steady_clock;
  class Holders;

  void SetAside();  // Needs `mutex_`.

  const Network& network_;
  const std::set<Device*> devices_;
  const int64_t concurrency_;

  mutable std::mutex mutex_;
  int64_t form_bytes_ = 0;  // Of the plan that has the most.
  std::map<const Device*, int64_t> set_aside_;
  std::map<const Device*, std::shared_ptr<Holders>> holders_;
  int64_t run_bytes_ = 0;
  Clock::time_point run_time_;
};

}  // namespace opserve::serving
