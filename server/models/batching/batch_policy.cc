#include "server/models/batching/batch_policy.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

namespace opserve::serving {
namespace {

// How many of `count` requests of one kind run now.
int64_t CountToRun(const BatchPolicy& policy, int64_t count, int64_t rows, Clock::duration waited) {
  const int64_t capacity = std::max<int64_t>(policy.max_rows / rows, 1);
  const int64_t most = std::min(count, capacity);
  const bool is_due = waited >= policy.max_delay;
  if (is_due && policy.max_delay > Clock::duration::zero()) return most;

  int64_t preferred = 0, worth_waiting_for = 0;
  for (const int64_t size : policy.preferred_rows) {
    if (size % rows == 0 && size <= most * rows) preferred = std::max(preferred, size / rows);
    worth_waiting_for = std::max(worth_waiting_for, size);
  }
  if (preferred > 0) return preferred;
  const bool is_full =
      most == capacity || (worth_waiting_for > 0 && most * rows >= worth_waiting_for);
  return is_due || is_full ? most : 0;
}

}  // namespace

Clock::duration Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kLongest = std::chrono::years(1);
  return std::chrono::microseconds(std::min<uint64_t>(count, kLongest.count()));
}

std::vector<size_t> NextBatch(const BatchPolicy& policy, std::span<const Waiting* const> queue,
                              Clock::time_point now) {
  std::vector<size_t> order(queue.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t place) {
    return std::tuple(queue[place]->level, now >= queue[place]->demotion, queue[place]->round);
  });
  absl::flat_hash_map<std::string_view, std::vector<size_t>> by_kind;
  for (const size_t place : order) by_kind[queue[place]->kind].push_back(place);

  for (const size_t place : order) {
    const Waiting& first = *queue[place];
    if (first.kind.empty()) return {place};
    std::vector<size_t>& places = by_kind[first.kind];
    if (places.front() != place) continue;
    const Clock::duration waited = now - queue[std::ranges::min(places)]->arrival;
    if (const int64_t count = CountToRun(policy, std::ssize(places), first.rows, waited)) {
      places.resize(count);
      return std::move(places);
    }
  }
  return {};
}

int64_t PaddedCount(int64_t count) {
  const int64_t step = std::max<int64_t>(std::bit_floor(static_cast<uint64_t>(count)) / 8, 1);
  return (count + step - 1) / step * step;
}

}  // namespace opserve::serving
