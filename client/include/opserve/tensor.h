// Tensors on the server, and the forms in which a call takes an input.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "opserve/api.h"
#include "opserve/array.h"
#include "opserve/options.h"
#include "opserve/reports.h"

namespace opserve::client {
namespace internal {
struct Access;
struct TensorState;
}  // namespace internal

class Client;

// An immutable tensor that stays on the server. Copies share it, and the last one frees it, without
// waiting. It may outlive its Client. Thread-safe.
//
// The op that makes it may still be running. Each method waits for that op, and throws its error
// or that of the failed op that it depends on.
class OPSERVE_API Tensor {
 public:
  RunStats Wait(const CallOptions& options = {}) const;
  // A Wait() to call later, which does not keep the tensor on the server meanwhile.
  std::function<RunStats()> Waiter(const CallOptions& options = {}) const;
  TensorType Type(const CallOptions& options = {}) const;
  Array Download(const CallOptions& options = {}) const;

  // The one that it belongs to. This does not wait.
  Client client() const;

 private:
  friend struct internal::Access;
  explicit Tensor(std::shared_ptr<internal::TensorState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::TensorState> state_;
};

// A recipe for a tensor, which the server follows, so that no values travel.
struct Init {
  TensorType type;
  // One of MindSpore's initializers, such as "zero", "arange", "normal" or "he_uniform".
  std::string kind;
  // Those that the kind takes, such as {{"sigma", 0.1}}.
  std::map<std::string, double> fields = {};
  // One seed always gives one tensor.
  uint64_t seed = 0;
};

using Operand = std::variant<Array, Tensor, Init>;

}  // namespace opserve::client
