// The commands, each as its own flags and a function that carries it out or throws Error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/context.h"
#include "client/cli/network_file.h"

namespace opserve::client::cli {

struct TestCommand {
  std::vector<std::string> paths;
  std::string mode;
  std::string filter;
  std::string junit;
  std::optional<int> jobs;

  ExitCode Execute(Context& context) const;
};

struct RunCommand {
  NetworkFlags network;
  std::string mode = "graph";
  std::string output_dir;
  std::optional<int> top;
  std::string labels;

  ExitCode Execute(Context& context) const;
};

struct OpCommand {
  std::string op;
  std::vector<std::string> attrs;  // KEY=VALUE
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<int> output_count;

  ExitCode Execute(Context& context) const;
};

struct BenchCommand {
  NetworkFlags network;
  double seconds = 2;
  int concurrency = 1;
  bool compute_only = false;

  ExitCode Execute(Context& context) const;
};

struct ExplainCommand {
  NetworkFlags network;
  bool profile = false;
  std::string trace;
  bool dot = false;

  ExitCode Execute(Context& context) const;
};

struct CompareCommand {
  NetworkFlags network;
  std::optional<double> rtol, atol;
  std::string html;
  std::string repro;
  bool all = false;

  ExitCode Execute(Context& context) const;
};

struct TuneCommand {
  NetworkFlags network;
  double max_error = 0;
  std::string output;
  bool all = false;

  ExitCode Execute(Context& context) const;
};

struct OpsCommand {
  std::string name, search;

  ExitCode Execute(Context& context) const;
};

struct HealthCommand {
  ExitCode Execute(Context& context) const;
};

struct InfoCommand {
  ExitCode Execute(Context& context) const;
};

}  // namespace opserve::client::cli
