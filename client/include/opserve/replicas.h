// Inference on served models, with no session, spread over servers that serve the same ones.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "opserve/api.h"
#include "opserve/array.h"
#include "opserve/options.h"

namespace opserve::client {
namespace internal {
class Balancer;
}  // namespace internal

class Client;

// Copies share the connections. Thread-safe.
class OPSERVE_API Replicas {
 public:
  // "HOST:PORT" or "unix:PATH", or several with commas between them. Each address of a name is a
  // replica, and names are looked up again as time passes. No replica need be up yet.
  explicit Replicas(const std::string& addresses, ClientOptions options = {});

  // Runs a model on the replica whose turn it is, or on another if that one is down, stopping or
  // full. Version 0 is the highest. Of `options`, only the timeout counts.
  std::map<std::string, Array> Infer(const std::string& model,
                                     const std::map<std::string, Array>& inputs,
                                     int64_t version = 0, const CallOptions& options = {}) const;

  // Opens a session on the replica whose turn it is.
  Client Connect() const;

 private:
  std::shared_ptr<internal::Balancer> balancer_;
};

}  // namespace opserve::client
