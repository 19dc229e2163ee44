#include "server/serving/footprint.h"

#include <algorithm>

namespace opserve::serving {
namespace {

constexpr std::chrono::minutes kRecent(1);

int64_t BytesOf(const RunResult& run) {
  int64_t bytes = 0;
  for (const Arena& arena : run.compiled.plan->arenas) bytes += arena.bytes;
  for (const Tensor& output : run.outputs) bytes += output.type().byte_size();
  return bytes;
}

}  // namespace

Footprint::Footprint(const Engine& engine, const Network& network, std::set<Device*> devices,
                     int64_t concurrency)
    : engine_(engine), network_(network), devices_(std::move(devices)), concurrency_(concurrency) {
  Remeasure();
}

Footprint::~Footprint() {
  for (Device* device : devices_) {
    std::vector<std::shared_ptr<Quota::Reservation>> shares;
    for (const auto& holder : holders_[device]) {
      if (auto share = holder.lock()) shares.push_back(std::move(share));
    }
    for (const auto& share : shares) share->Force(set_aside_[device] / std::ssize(shares));
    device->SetAside(-set_aside_[device]);
  }
}

void Footprint::Remeasure() {
  const std::lock_guard lock(mutex_);
  const int64_t packed = engine_.counters().weights_packed + engine_.counters().constants_folded;
  if (std::exchange(weights_packed_, packed) == packed) return;
  for (Device* device : devices_) {
    const int64_t held = network_.BytesHeldOn(*device);
    device->SetAside(held - std::exchange(set_aside_[device], held));
  }
}

void Footprint::NoteRun(const RunResult& run, int64_t input_bytes) {
  Remeasure();
  const int64_t bytes = input_bytes + BytesOf(run);
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (bytes < run_bytes_ && now - run_time_ < kRecent) return;
  run_bytes_ = bytes;
  run_time_ = now;
}

// One more for the requests that wait and the replies that leave.
int64_t Footprint::RecentRunBytes() const {
  const std::lock_guard lock(mutex_);
  return Clock::now() - run_time_ < kRecent ? run_bytes_ * (concurrency_ + 1) : 0;
}

void Footprint::AddHolder(const Device& device, std::weak_ptr<Quota::Reservation> share) {
  const std::lock_guard lock(mutex_);
  std::erase_if(holders_[&device], [](const auto& holder) { return holder.expired(); });
  holders_[&device].push_back(std::move(share));
}

}  // namespace opserve::serving
