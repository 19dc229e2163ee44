// The memory of one request and its reply, which counts among its owner's bytes in flight.
#pragma once

#include <cstdint>
#include <string>

#include "server/quota/quota.h"

namespace opserve::http {

// Memory is charged before it is allocated. Failures are the quota's, and charge nothing. For one
// thread at a time.
class Account {
 public:
  // `limit` is that of `in_flight`. The quota and the host outlive the account.
  Account(Quota& in_flight, int64_t limit, Device& host, std::string owner,
          const std::string& client = {})
      : reservation_(in_flight, std::move(owner), client), limit_(limit), host_(host) {}

  // For tensors, and for copies that live only a moment.
  Device& host() const { return host_; }

  absl::Status Charge(int64_t bytes) { return Hold(heap_bytes_ + bytes, tensor_bytes_); }
  // For tensors that a reply is sent from. The host's limit counts them already, so they take at
  // most the whole quota.
  absl::Status ChargeTensors(int64_t bytes) { return Hold(heap_bytes_, tensor_bytes_ + bytes); }
  // Reserves ahead for charges that will come.
  absl::Status Expect(int64_t bytes);
  // The bytes stay reserved, for the reply to inherit.
  void Refund(int64_t bytes) { heap_bytes_ -= bytes; }
  // From now on it holds only these, which are the finished reply's.
  absl::Status Settle(int64_t heap_bytes, int64_t tensor_bytes);

 private:
  absl::Status Hold(int64_t heap_bytes, int64_t tensor_bytes);
  int64_t Total(int64_t heap_bytes, int64_t tensor_bytes) const;

  Quota::Reservation reservation_;
  const int64_t limit_;
  Device& host_;
  int64_t heap_bytes_ = 0, tensor_bytes_ = 0;
};

}  // namespace opserve::http
