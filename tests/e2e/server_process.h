// Runs a real server program for a test.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/process/child_process.h"

namespace opserve {

// Relative to a test's working directory, given //server/main:opserved in its `data`.
inline constexpr char kServerProgram[] = "server/main/opserved";

// The server listens on a Unix socket of its own, and logs warnings to standard error. It stops
// with this object, or with the thread that made it.
class ServerProcess {
 public:
  struct Options {
    std::filesystem::path program = kServerProgram;
    std::vector<std::string> flags;
    // Added to the test's own.
    std::map<std::string, std::string> environment;
  };

  // Returns once the server takes connections. Throws if it ends before that.
  explicit ServerProcess(const Options& options);
  ServerProcess() : ServerProcess(Options{}) {}

  // "unix:PATH"
  std::string address() const { return "unix:" + socket().string(); }
  // For signals, and for the exit status.
  client::ChildProcess& process() { return process_; }

 private:
  struct Folder {
    std::filesystem::path path;
    ~Folder();
  };

  std::filesystem::path socket() const { return folder_.path / "grpc"; }

  Folder folder_;
  client::ChildProcess process_;
};

}  // namespace opserve
