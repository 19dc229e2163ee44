// The queue of one version of a model. It has no thread: the first caller of each batch runs it.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "kernels/core/tensor.h"
#include "kernels/runtime/request_context.h"
#include "server/models/batching/batch_policy.h"

namespace opserve::serving {

// One request's part of an output, which a whole batch may share.
struct OutputPart {
  TensorType type;
  Tensor whole;  // On any device.
  int64_t byte_offset = 0;
};

struct Outcome {
  std::vector<OutputPart> outputs;  // In the network's order.
  Clock::time_point start;          // Of its batch.
  Clock::duration queue{}, compute_input{}, compute_infer{};
  Clock::duration compile{};  // The first part of `compute_infer`.
  bool is_cache_hit = false;
  std::optional<Clock::duration> cache;  // Unset if the response cache was not asked.
};

struct Job {
  std::vector<Tensor> inputs;  // On any device.
  Waiting waiting;
  int64_t max_queue_at_level = INT64_MAX;
  Clock::time_point timeout = Clock::time_point::max();  // It fails if it still waits then.
  std::optional<uint64_t> seed;                          // Of its random ops. It then runs alone.
};

// Clients are served round-robin within a priority level. A long batch does not hold up requests
// whose inputs are much smaller: they start beside it, and the back end lets them overtake.
// Thread-safe.
class Scheduler {
 public:
  // Gives an outcome for each job. If it fails on several, it is called on each of them alone, so
  // that a bad request fails no other.
  using Execute = std::function<absl::StatusOr<std::vector<Outcome>>(std::span<const Job* const>,
                                                                     const RequestContext&)>;

  // Up to `concurrency` alike batches run at once, and up to `max_queue` jobs wait, each for up to
  // `timeout` beyond the policy's delay.
  Scheduler(BatchPolicy policy, int64_t concurrency, int64_t max_queue, Clock::duration timeout,
            Execute execute)
      : execute_(std::move(execute)),
        concurrency_(concurrency),
        max_queue_(max_queue),
        timeout_(timeout),
        policy_(std::move(policy)) {}

  // Blocks until the job has run or has given up. `request_context` is asked only on this thread.
  absl::StatusOr<Outcome> Run(Job job, const RequestContext& request_context);

  // From now on, no job waits for company.
  void StopDelaying();

  int64_t queue_length() const;

 private:
  struct Ticket;
  using Tickets = std::vector<std::shared_ptr<Ticket>>;

  // These need `mutex_`.
  void Enqueue(const std::shared_ptr<Ticket>& ticket);
  // If more than `limit` wait, at `level` or in all, one of the client with the most is refused.
  void RefuseSurplus(std::optional<uint64_t> level, int64_t limit, std::string_view setting);
  void DropOverdue(Clock::time_point now);
  // The most bytes of inputs with which a job may start now. 0 lets none start.
  int64_t LargestToStart(Clock::time_point now) const;
  void Dispatch(Clock::time_point now);
  // Until the ticket is done, or is to lead a batch. Fails if its caller gives up first.
  absl::Status Await(const std::shared_ptr<Ticket>& ticket, const RequestContext& request_context,
                     std::unique_lock<std::mutex>& lock);

  // Runs `batch` on the thread of `leader`, and sets the result of each ticket.
  void Lead(std::span<const std::shared_ptr<Ticket>> batch, const Ticket& leader,
            const RequestContext& request_context) const;

  const Execute execute_;
  const int64_t concurrency_, max_queue_;
  const Clock::duration timeout_;

  mutable std::mutex mutex_;
  BatchPolicy policy_;
  std::vector<const Ticket*> leaders_;  // Of the batches that run.
  Tickets queue_;                       // In order of arrival.
  uint64_t round_ = 0;
};

}  // namespace opserve::serving
