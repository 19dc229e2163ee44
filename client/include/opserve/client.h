// The C++ client of opserve. This header brings in all but ops.h, nn.h and testing.h.
//
//   Client client("127.0.0.1:8001");
//   Tensor y = client.Call("ReLU", {Array({3}, std::vector<float>{-1, 0, 2})});
//   Array result = y.Download();
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "opserve/api.h"
#include "opserve/array.h"
#include "opserve/attr.h"
#include "opserve/comparison.h"
#include "opserve/error.h"
#include "opserve/mismatch.h"
#include "opserve/network.h"
#include "opserve/options.h"
#include "opserve/private_server.h"
#include "opserve/replicas.h"
#include "opserve/reports.h"
#include "opserve/tensor.h"
#include "opserve/tuning.h"

namespace opserve::client {
namespace internal {
class Session;
}  // namespace internal

struct ValueAndGradients {
  Tensor value;
  std::vector<Tensor> gradients = {};
};

// A session on one server, which stays alive until the client, its copies, and all their tensors
// and networks are gone. Thread-safe. Every call has a deadline, and fails by throwing Error.
class OPSERVE_API Client {
 public:
  // Connects to "HOST:PORT" or "unix:PATH". Of several replicas, behind one name or in a list with
  // commas, it picks one that answers and stays with it.
  explicit Client(const std::string& address, ClientOptions options = {});

  ServerInfo Info(const CallOptions& options = {}) const;
  std::vector<OpInfo> Ops(const CallOptions& options = {}) const;

  // Makes `value` resident, so that many calls can use it without sending or making it again.
  Tensor Upload(const Operand& value, const CallOptions& options = {}) const;

  // Eager mode: sends an op and returns without waiting for it. The server runs a client's ops in
  // order. If one fails, its outputs, and those of every op that uses them, throw its error.
  Tensor Call(const std::string& op, const std::vector<Operand>& inputs, const Attrs& attrs = {},
              const CallOptions& options = {}) const;
  // The same for an op with several outputs. Of optional ones, it computes the first so many.
  std::vector<Tensor> CallMany(const std::string& op, const std::vector<Operand>& inputs,
                               int output_count, const Attrs& attrs = {},
                               const CallOptions& options = {}) const;
  // What CallMany would give, with no optional output. It waits for the inputs, and runs nothing.
  std::vector<TensorType> OutputTypes(const std::string& op, const std::vector<Operand>& inputs,
                                      const Attrs& attrs = {},
                                      const CallOptions& options = {}) const;
  // CallMany for a node with subgraphs, whose `inputs` are given by position. It runs as a network
  // of that one node, so the call waits for it and throws its error.
  std::vector<Tensor> CallNode(Node node, const std::vector<Tensor>& inputs,
                               const CallOptions& options = {}) const;

  // Eager vmap. `body` is called once, on tensors that each stand for one slice of their input.
  // Ops on those, and on what is computed from them, run on all slices at once. Such tensors
  // cannot be downloaded or given to a network.
  using Body = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;
  std::vector<Tensor> Map(const Vmap& axes, const std::vector<Tensor>& inputs, const Body& body,
                          const CallOptions& options = {}) const;

  // Calls `function` once, and gives the gradient of the sum of its result for each input. It may
  // read its tensors, but not give them to a network. It nests with itself and with Map.
  using Objective = std::function<Tensor(const std::vector<Tensor>&)>;
  ValueAndGradients Differentiate(const std::vector<Tensor>& inputs, const Objective& function,
                                  const CallOptions& options = {}) const;

  // Has the server translate an ONNX model, whose external data must lie in the model's folder.
  // The larger parameters are tensors of this client, and the others arrays.
  NetworkBuilder ImportOnnx(const std::filesystem::path& path,
                            const CallOptions& options = {}) const;
  // The same for MindSpore's .mindir file. A .ckpt file, if it is given, replaces all the weights.
  NetworkBuilder ImportMindir(const std::filesystem::path& path,
                              const std::filesystem::path& checkpoint = {},
                              const CallOptions& options = {}) const;
  // The parameters of MindSpore's .ckpt file, by name.
  std::map<std::string, Operand> LoadCheckpoint(const std::filesystem::path& path,
                                                const CallOptions& options = {}) const;

  Network Build(const NetworkBuilder& network, const CallOptions& options = {}) const;
  // A model that the server serves. Version 0 is its highest. A reload does not change the result.
  Network OpenModel(const std::string& name, int64_t version = 0,
                    const CallOptions& options = {}) const;

 private:
  friend struct internal::Access;
  explicit Client(std::shared_ptr<internal::Session> session) : session_(std::move(session)) {}

  std::shared_ptr<internal::Session> session_;
};

}  // namespace opserve::client
