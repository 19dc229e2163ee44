// Settings. Write them with designated initializers: releases add fields at the end.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace opserve::client {

// Runs on each slice along an axis of the inputs, and stacks the results. Axes may be negative.
struct Vmap {
  // Per input, an axis of the whole tensor, or nullopt to give every slice all of it.
  std::vector<std::optional<int64_t>> in_axes = {};
  // Per output, the axis of the stacked result that counts the slices.
  std::vector<int64_t> out_axes = {};
  // The number of slices. With it, no input need be mapped.
  std::optional<int64_t> axis_size = {};
};

// A field that is empty or unset takes the client's default. A call ignores what it cannot use.
struct CallOptions {
  // "cpu", "cuda", "reference", or "auto" for the server's choice.
  std::string backend = {};
  // "bf16", "fp16", "force_fp16", "tf32", or "strict" to compute each tensor in its own dtype.
  std::string precision = {};
  // Fails with kUnimplemented where a node would otherwise run on another back end.
  std::optional<bool> forbid_fallback = {};
  // For the whole call, with its transfers. Five minutes, if the client has no default either.
  std::optional<std::chrono::milliseconds> timeout = {};
  // Never taken from the client's defaults.
  std::optional<Vmap> vmap = {};
  // Rules out the optimisations that round differently, such as Winograd's method.
  std::optional<bool> exact = {};
  // The key of ONNX's random ops: one seed always gives the same draws. Unset, each run draws anew.
  std::optional<uint64_t> seed = {};
};

struct CompareOptions {
  // A value passes when abs(got - want) <= atol + rtol * abs(want). With one set, the other is 0.
  // With neither, each node's tolerance follows from its dtypes and the lengths of its sums.
  std::optional<double> rtol = {};
  std::optional<double> atol = {};
  // Also makes a reproducer of the first finding.
  bool reproduce = false;
};

struct TuneOptions {
  // Called on the caller's thread. Throwing abandons the tuning.
  std::function<void(const std::string& stage, int64_t done, int64_t total)> on_progress = {};
};

// How far the transfer of one large tensor has come.
struct Progress {
  bool is_upload = false;
  int64_t done_bytes = 0;
  int64_t total_bytes = 0;
};

// Who the client is, and whom it trusts. The files are read once, by the client's constructor.
struct Credentials {
  // A bearer token, or else a file whose first token is used.
  std::string token = {};
  std::filesystem::path token_file = {};
  // Encrypts the connection. Each of the fields below implies it.
  bool tls = false;
  // The authorities that may sign the server's certificate, as PEM. The system's, if empty.
  std::filesystem::path tls_ca = {};
  // For mutual TLS: the client's certificate and its key, as PEM.
  std::filesystem::path tls_cert = {};
  std::filesystem::path tls_key = {};
  // The name that the server's certificate must bear, if not the host of its address.
  std::string tls_server_name = {};
};

struct ClientOptions {
  CallOptions defaults = {};
  // How long the constructor waits for a server that neither answers nor refuses.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(10);
  // Called after each chunk, on the thread that transfers it. Throwing abandons the transfer.
  std::function<void(const Progress&)> on_progress = {};
  // If unset, each field comes from its variable: OPSERVE_TOKEN_FILE, OPSERVE_TLS_CA and so on.
  std::optional<Credentials> credentials = {};
  // How often a call is tried, while that is safe and its deadline allows. 1 turns retries off.
  int max_attempts = 6;
};

}  // namespace opserve::client
