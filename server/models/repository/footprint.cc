#include "server/models/repository/footprint.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "kernels/runtime/slot_pool.h"

namespace opserve::serving {
namespace {

constexpr std::chrono::minutes kRecent(1);

// What it has packed or folded, which its runs need beside the parameters.
int64_t FormBytesOf(const CompiledPlan& compiled, const Network& network) {
  absl::flat_hash_set<const Buffer*> parameters;
  for (const NamedTensor& each : network.spec().parameters) {
    parameters.insert(each.tensor.buffer().get());
  }
  int64_t bytes = 0;
  for (const Plan* stage : compiled.Stages()) {
    for (const Storage& storage : stage->storages) {
      const bool is_folded = storage.constant && !parameters.contains(storage.constant.get());
      if (is_folded || storage.kind == Storage::Kind::kDerived) bytes += storage.bytes;
    }
  }
  return bytes;
}

}  // namespace

class Footprint::Holders {
 public:
  void Change(absl::FunctionRef<void(std::set<Quota::Reservation*>&, int64_t& bytes)> change) {
    const std::lock_guard lock(mutex_);
    change(reservations_, bytes_);
    if (bytes_ == 0) return;
    for (Quota::Reservation* reservation : reservations_)
      reservation->Force(bytes_ / std::ssize(reservations_));
  }

 private:
  std::mutex mutex_;
  std::set<Quota::Reservation*> reservations_;
  int64_t bytes_ = 0;  // 0 for as long as the model serves.
};

Footprint::Footprint(const Network& network, std::set<Device*> devices, int64_t concurrency)
    : network_(network), devices_(std::move(devices)), concurrency_(concurrency) {
  for (const Device* device : devices_) holders_[device] = std::make_shared<Holders>();
  SetAside();
}

Footprint::~Footprint() {
  for (Device* device : devices_) {
    holders_[device]->Change([&](auto&, int64_t& bytes) { bytes = set_aside_[device]; });
    device->SetAside(-set_aside_[device]);
  }
}

void Footprint::Remeasure(const CompiledPlan& compiled) {
  const std::lock_guard lock(mutex_);
  form_bytes_ = std::max(form_bytes_, FormBytesOf(compiled, network_));
  SetAside();
}

void Footprint::SetAside() {
  // Blocks are rounded up, by a sixteenth at most.
  const int64_t needed = (network_.parameter_bytes() + form_bytes_) / 16 * 17;
  for (Device* device : devices_) {
    const int64_t bytes = std::min(network_.BytesHeldOn(*device), needed);
    device->SetAside(bytes - std::exchange(set_aside_[device], bytes));
  }
}

int64_t Footprint::SpareBytes(const Device& device) const {
  const std::lock_guard lock(mutex_);
  return std::max<int64_t>(network_.BytesHeldOn(device) - set_aside_.at(&device), 0);
}

void Footprint::NoteRun(const Plan& plan, int64_t input_bytes) {
  int64_t bytes = input_bytes;
  for (const auto& [device, on_device] : RunCost::BytesOf(plan)) bytes += on_device;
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

std::shared_ptr<void> Footprint::AddHolder(const Device& device,
                                           std::shared_ptr<Quota::Reservation> reservation) {
  const std::shared_ptr<Holders>& holders = holders_.at(&device);
  holders->Change([&](auto& reservations, int64_t&) { reservations.insert(reservation.get()); });
  return {nullptr, [holders, reservation = std::move(reservation)](void*) {
            holders->Change(
                [&](auto& reservations, int64_t&) { reservations.erase(reservation.get()); });
          }};
}

}  // namespace opserve::serving
