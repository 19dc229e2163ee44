// From what a user calls a server to the replicas behind it.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace opserve::client::internal {

// One replica.
struct Address {
  std::string given;   // As the user wrote it. A certificate must bear its host.
  std::string target;  // What gRPC connects to.

  bool operator==(const Address&) const = default;

  // "gpu-box:8001 (10.0.0.7:8001)"
  std::string label() const { return given == target ? given : given + " (" + target + ")"; }
};

// Whether it is a Unix socket, which never uses TLS.
bool IsSocket(std::string_view address);

// The entries of a list with commas. Throws if there is none.
std::vector<std::string> SplitAddresses(std::string_view list);

// The numeric addresses of "HOST:PORT". None for an entry of another form, or a name that is not
// found in time; gRPC then connects to the entry as it is, or says why it cannot.
std::vector<Address> LookUp(const std::string& entry, std::chrono::milliseconds timeout);

}  // namespace opserve::client::internal
