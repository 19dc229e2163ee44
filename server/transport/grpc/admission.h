// The one way into every gRPC method. It authenticates a call and counts it against the limits
// before any of its request is read.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "server/access/connections.h"
#include "server/access/policy.h"
#include "server/transport/grpc/message_budget.h"
#include "server/transport/grpc/service.h"

namespace grpc {
class Service;
}

namespace opserve::rpc {

// Thread-safe.
class AdmissionControl {
 public:
  // All three outlive it.
  AdmissionControl(access::Policy& policy, access::Connections& connections,
                   transport::StreamTable& streams);

  // What to register with gRPC. This outlives the result.
  std::unique_ptr<grpc::Service> Guard(const Service& service);

  // Ends the calls whose peers are too slow, and during a drain the idle streams. To be called a
  // few times a second.
  void Sweep();
  // Later calls are refused.
  void BeginDrain() { is_draining_ = true; }
  bool is_busy() const;

 private:
  class Call;
  class Handler;
  class GuardedService;

  access::Policy& policy_;
  access::Connections& connections_;
  transport::StreamTable& streams_;
  MessageBudget budget_;
  Quota calls_, unauthenticated_calls_, upkeep_calls_, probes_;
  std::atomic<bool> is_draining_ = false;

  mutable std::mutex mutex_;
  std::set<Call*> running_;
};

}  // namespace opserve::rpc
