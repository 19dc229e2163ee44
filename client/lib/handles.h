// What Tensor and Network point to.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "client/lib/session.h"
#include "opserve/client.h"

namespace opserve::client::internal {

class Interpreter;

// Owns one id of its session, or else stands for another tensor inside a transform.
struct TensorState {
  struct Wrapped {
    Tensor inner;
    std::shared_ptr<Interpreter> interpreter;
    int slot = 0;  // On a tape. Two watched tensors may stand for the same one.
  };

  TensorState(std::shared_ptr<Session> owner, uint64_t tensor_id, PendingReply made_by, int index)
      : session(std::move(owner)), id(tensor_id), reply(std::move(made_by)), output_index(index) {}
  TensorState(const TensorState&) = delete;
  TensorState& operator=(const TensorState&) = delete;
  ~TensorState() {
    if (!wrapped) session->ReleaseTensor(id);
  }

  // Waits for the op that makes the tensor, and throws its error. Gives the tensor's id and type.
  v1::Tensor Await(Deadline deadline) const;

  const std::shared_ptr<Session> session;
  const uint64_t id;
  const PendingReply reply;
  const int output_index;
  std::optional<Wrapped> wrapped;
  // The server's tensor has this many leading axes more, which count the slices of vmaps.
  int mapped_rank = 0;
};

struct NetworkState {
  NetworkState(std::shared_ptr<Session> owner, const v1::NetworkInfo& info);
  NetworkState(const NetworkState&) = delete;
  NetworkState& operator=(const NetworkState&) = delete;
  ~NetworkState() { session->ReleaseNetwork(id); }

  const std::shared_ptr<Session> session;
  const uint64_t id;
  const std::vector<NamedType> inputs;
  const std::vector<OutputInfo> outputs;
};

// The library's way into the private parts of its handles.
struct Access {
  static Tensor Wrap(std::shared_ptr<TensorState> state) { return Tensor(std::move(state)); }
  static Network Wrap(std::shared_ptr<NetworkState> state) { return Network(std::move(state)); }
  static Client Wrap(std::shared_ptr<Session> session) { return Client(std::move(session)); }
  static const std::shared_ptr<Session>& SessionOf(const Client& client) { return client.session_; }
  static const NetworkState& StateOf(const Network& network) { return *network.state_; }
  static TensorState& StateOf(const Tensor& tensor) { return *tensor.state_; }
};

// Takes ownership of a tensor that the server has finished making.
Tensor Adopt(const CallScope& scope, const v1::Tensor& resident, const v1::RunStats& stats = {});

// Throws if `tensor` stands for one slice, in which case it cannot `verb`.
void RequireUnmapped(const Tensor& tensor, std::string_view verb);
// Throws if a gradient is being taken through `tensor`, which cannot follow it if it were to
// `verb`.
void RequireUnwatched(const Tensor& tensor, std::string_view verb);

}  // namespace opserve::client::internal
