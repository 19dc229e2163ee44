// The `opserve` command line. This file only declares the flags and their help, and parses them.

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <climits>
#include <cmath>
#include <functional>
#include <iostream>
#include <memory>

#include "client/cli/commands.h"
#include "client/fuzz/command.h"
#include "client/models/commands.h"
#include "kernels/core/version.h"

namespace opserve::client::cli {
namespace {

// CLI::Range lets NaN through, and prints its bounds at great length.
CLI::Validator Seconds() {
  const auto check = [](const std::string& text) {
    double seconds = 0;
    const bool valid = CLI::detail::lexical_cast(text, seconds) && seconds > 0 && seconds <= 1e8;
    return valid ? "" : "it must be a positive number of seconds, got " + text;
  };
  return {check, ""};
}

// A flag that takes one value each time, and so never swallows a positional argument.
CLI::Option* AddRepeated(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                         const std::string& type, const std::string& help) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void AddChoice(CLI::App& app, const std::string& name, std::string& value,
               const std::vector<std::string>& choices, const std::string& help) {
  app.add_option(name, value, help)
      ->type_name(CLI::detail::join(choices, "|"))
      ->check(CLI::IsMember(choices).description(""));
}

// One argument of finite numbers above `floor`, with commas between them.
void AddPerChannel(CLI::App& app, const std::string& name, std::vector<double>& values,
                   double floor, const std::string& help) {
  const auto parse = [name, &values, floor](const std::string& text) {
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      double& value = values.emplace_back();
      if (!absl::SimpleAtod(item, &value) || !std::isfinite(value) || value <= floor) {
        throw CLI::ValidationError(
            name, fmt::format("it takes {}numbers such as 0.5 or 0.5,0.4,0.3, got {}",
                              floor == 0 ? "positive " : "", text));
      }
    }
  };
  app.add_option_function<std::string>(name, parse, help)->type_name("R,G,B");
}

void AddCount(CLI::App& app, const std::string& name, std::optional<int>& count, int limit,
              const std::string& help) {
  app.add_option(name, count, help)->type_name("N")->check(CLI::Range(1, limit).description(""));
}

void AddNetwork(CLI::App& app, NetworkFlags& flags) {
  app.add_option("NETWORK", flags.path, "An .onnx model, a workload file, or a served model's name")
      ->type_name("")
      ->required();
  AddCount(app, "--model-version", flags.model_version, INT_MAX,
           "Of a served model. By default its highest");
  AddRepeated(
      app, "--input", flags.inputs.files, "[NAME=]FILE",
      "A .npy file, a JPEG or a PNG. With none, the workload's first case gives the inputs");
  AddRepeated(app, "--shape", flags.inputs.shapes, "[NAME=]N,C,H,W",
              "A random input of this shape, or the shape for a picture");
  AddPerChannel(app, "--mean", flags.inputs.normalization.mean, /*floor=*/-HUGE_VAL,
                "Subtracted from a picture, whose values go from 0 to 1");
  AddPerChannel(app, "--std", flags.inputs.normalization.deviation, /*floor=*/0,
                "Then divides it. Each takes one value, or one per channel");
}

void Declare(CLI::App& app, SharedFlags& flags) {
  app.description("Runs tensor ops and networks on an opserved server.");
  app.add_option("--server", flags.server, "The server. With none, a private one is started")
      ->type_name("HOST:PORT|unix:PATH")
      ->envname("OPSERVE_SERVER");
  AddChoice(app, "--backend", flags.backend, {"auto", "cpu", "cuda", "reference"},
            "Where to compute");
  AddChoice(app, "--precision", flags.precision, {"force_fp16", "tf32", "strict"},
            "In place of the workload's own");
  app.add_flag("--no-fallback", flags.no_fallback, "Fail rather than use another back end");
  app.add_flag("--exact", flags.exact, "Rule out Winograd's convolutions, which round more");
  app.add_option("--timeout", flags.timeout_seconds, "For each call to the server")
      ->type_name("SECONDS")
      ->check(Seconds())
      ->capture_default_str();
  app.add_flag("--json", flags.json, "Print the results as one JSON document");
  AddCount(app, "--threads", flags.threads, 1024, "Compute threads of the private server");
  AddRepeated(app, "--plugin", flags.plugins, "FILE.so", "Kernels for the private server to load");
  app.set_version_flag("--version", "opserve " + std::string(kVersion));
  app.footer(R"(Examples:
  opserve test tests/workloads
  opserve --server gpu-box:8001 bench net.json
  opserve test --help

Exit codes:
  0  done, and everything matched
  1  a workload failed, or a comparison diverged
  2  bad usage, an unreadable file, or a request refused as invalid
  3  the server is unreachable, or lacks the back end or the resources)");
}

void Declare(CLI::App& app, TestCommand& command) {
  app.description("Run workload files and check their results");
  app.add_option("PATH", command.paths, "Workload files, and folders to search for them")
      ->type_name("")
      ->required();
  AddChoice(app, "--mode", command.mode, {"eager", "graph"},
            "Run in this mode alone, whatever the files say");
  app.add_option("--filter", command.filter, "Only files whose name or path matches")
      ->type_name("GLOB");
  app.add_option("--junit", command.junit, "Also write the results as JUnit XML")
      ->type_name("FILE");
  app.footer(R"(Examples:
  opserve test tests/workloads
  opserve test tests/workloads --filter 'conv3d*' --mode eager --backend cpu --no-fallback)");
}

void Declare(CLI::App& app, RunCommand& command) {
  app.description("Run a network and save its outputs");
  AddNetwork(app, command.network);
  app.add_option("--output-dir", command.output_dir,
                 "Write DIR/NAME.npy per output. With none, show their first values")
      ->type_name("DIR");
  AddChoice(app, "--mode", command.mode, {"eager", "graph"}, "graph by default");
  AddCount(app, "--top", command.top, 1'000'000, "Show a classifier's best classes");
  app.add_option("--labels", command.labels, "Their names, one a line. Alone, it means --top 5")
      ->type_name("FILE");
  app.footer(R"(Examples:
  opserve run model.onnx --input x=photo.npy --output-dir out
  opserve run model.onnx --input cat.jpg --mean 0.5 --std 0.5 --top 5 --labels labels.txt
  opserve run net.json --precision force_fp16)");
}

void Declare(CLI::App& app, OpCommand& command) {
  app.description("Run one op on .npy files");
  app.add_option("NAME", command.op, "An op that `opserve ops` lists")->type_name("")->required();
  app.add_option("IN.npy", command.inputs, "Its inputs, in order. - leaves an optional one out")
      ->type_name("");
  AddRepeated(app, "--attr", command.attrs, "KEY=VALUE", "VALUE is JSON or a bare word");
  AddRepeated(app, "-o,--output", command.outputs, "OUT.npy",
              "One per output. With none, show the first values");
  AddCount(app, "--output-count", command.output_count, 1024,
           "How many outputs to ask for. By default one per -o, or else 1");
  app.footer(R"(Examples:
  opserve op MaxPool --attr kernel_size=3 --attr pad_mode=same x.npy -o y.npy
  opserve op Conv2D --attr 'stride=[2,1]' x.npy w.npy -o y.npy
  opserve op onnx.Clip x.npy - max.npy
  opserve op onnx.MaxPool --attr 'kernel_shape=[2,2]' x.npy -o y.npy -o indices.npy)");
}

void Declare(CLI::App& app, BenchCommand& command) {
  app.description("Time a network, on the server and with its transfers");
  AddNetwork(app, command.network);
  app.add_option("--seconds", command.seconds, "Half for compute, and half for round trips")
      ->type_name("S")
      ->check(Seconds())
      ->capture_default_str();
  app.add_option("--concurrency", command.concurrency, "Callers at once")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""))
      ->capture_default_str();
  app.add_flag("--compute-only", command.compute_only, "Leave out the round trips");
  app.footer(R"(Examples:
  opserve bench net.json --seconds 10 --concurrency 8
  opserve bench model.onnx --shape x=8,3,224,224 --threads 1 --compute-only)");
}

void Declare(CLI::App& app, ExplainCommand& command) {
  app.description("Show the plan that a network compiles to");
  AddNetwork(app, command.network);
  app.add_flag("--profile", command.profile, "Run it, and time each step");
  app.add_option("--trace", command.trace,
                 "Profile it, and write the steps as a trace for Perfetto")
      ->type_name("FILE");
  app.add_flag("--dot", command.dot, "Print it as a graph for Graphviz")->excludes("--trace");
  app.footer(R"(Examples:
  opserve explain net.json
  opserve explain model.onnx --profile --backend cpu
  opserve explain model.onnx --dot | dot -Tsvg > plan.svg)");
}

void Declare(CLI::App& app, CompareCommand& command) {
  app.description("Find the nodes where the back end or the precision departs from the reference");
  AddNetwork(app, command.network);
  app.add_option("--html", command.html, "Also write the report as one page")->type_name("FILE");
  app.add_option("--repro", command.repro, "Write the first guilty node and its inputs as a test")
      ->type_name("DIR");
  app.add_option("--rtol", command.rtol,
                 "In place of tolerances that follow each node's dtype and sums")
      ->type_name("R");
  app.add_option("--atol", command.atol, "Likewise. With only one of the two, the other is 0")
      ->type_name("A");
  app.footer(R"(Examples:
  opserve compare model.onnx --input x=photo.npy --server gpu-box:8001 --html report.html
  opserve compare net.json --precision force_fp16 --repro repro)");
}

void Declare(CLI::App& app, FuzzCommand& command) {
  fuzz::Options& options = command.options;
  app.description("Try random calls of one op against the reference, and shrink a failure");
  app.add_option("OP", options.op, "An op that `opserve ops` lists")->type_name("")->required();
  app.add_option("--seed", options.seed, "One seed always gives the same calls")
      ->type_name("N")
      ->capture_default_str();
  app.add_option("--calls", options.calls, "How many legal calls to compare")
      ->type_name("N")
      ->check(CLI::Range(1, 10'000'000).description(""))
      ->capture_default_str();
  app.add_option("--dtype", options.dtype, "Only this one for the op's data")->type_name("NAME");
  app.add_option("--rtol", options.tolerance.rtol, "In place of the one that follows the dtype")
      ->type_name("R");
  app.add_option("--atol", options.tolerance.atol, "In place of the one that follows the sums")
      ->type_name("A");
  app.add_option("--repro", command.repro_dir, "Where to write a failure, as fuzz_OP_SEED.json")
      ->type_name("DIR")
      ->capture_default_str();
  app.footer(R"(Examples:
  opserve fuzz MaxPool --seed 1 --plugin max_pool.so
  opserve fuzz Conv2D --server gpu-box:8001 --dtype float16 --calls 2000)");
}

void Declare(CLI::App& app, OpsCommand& command) {
  app.description("List the server's ops, or describe one");
  app.add_option("NAME", command.name, "The op to describe")->type_name("");
  app.footer("Examples:\n  opserve ops\n  opserve ops Conv2D");
}

void Declare(CLI::App& app, InfoCommand& /*command*/) {
  app.description("Show the server's version, devices and limits");
  app.footer("Examples:\n  opserve info --server gpu-box:8001");
}

void Declare(CLI::App& app, ListModelsCommand& /*command*/) {
  app.description("Show each model's versions and state");
}

void Declare(CLI::App& app, LoadModelCommand& command) {
  app.description("Load a model, or reload it without a gap");
  app.add_option("NAME", command.name, "Its folder in the repository")->type_name("")->required();
}

void Declare(CLI::App& app, UnloadModelCommand& command) {
  app.description("Stop serving a model, and free its memory");
  app.add_option("NAME", command.name, "A loaded model")->type_name("")->required();
}

void Declare(CLI::App& app, SaveModelCommand& command) {
  app.description("Save a network as the next version of a model, and serve it");
  app.add_option("NETWORK", command.network.path, "A workload file, an .onnx model or a served one")
      ->type_name("")
      ->required();
  app.add_option("--name", command.name, "The model's")->type_name("NAME")->required();
}

using Action = std::function<ExitCode(Context&)>;

// If the command line names this command, parsing sets `action` to it.
template <typename Command>
void AddCommand(CLI::App& app, const std::string& name, Action& action) {
  const auto command = std::make_shared<Command>();
  CLI::App& subcommand = *app.add_subcommand(name)->fallthrough()->group("COMMANDS");
  Declare(subcommand, *command);
  subcommand.callback([&action, command] { action = std::bind_front(&Command::Execute, command); });
}

void AddModelCommands(CLI::App& app, Action& action) {
  CLI::App& models = *app.add_subcommand("models")->fallthrough()->group("COMMANDS");
  models.description("List, load, unload and save the server's models")->require_subcommand(1);
  models.footer(R"(All but list need a server with --model-control-mode explicit.

Examples:
  opserve models list --server gpu-box:8001
  opserve models save net.json --name net --server gpu-box:8001)");
  AddCommand<ListModelsCommand>(models, "list", action);
  AddCommand<LoadModelCommand>(models, "load", action);
  AddCommand<UnloadModelCommand>(models, "unload", action);
  AddCommand<SaveModelCommand>(models, "save", action);
}

Error UsageError(const std::string& message) {
  return {Code::kInvalidArgument, message + "; see --help", {{"reason", "INVALID_USAGE"}}};
}

// CLI11's own message starts with the program's name, which the console adds too.
std::string DescribeExtras(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining(/*recurse=*/true);
  if (app.get_subcommands().empty() && !extras.front().starts_with('-')) {
    return fmt::format("there is no command {:?}", extras.front());
  }
  return fmt::format("unexpected {:?}", fmt::format("{}", fmt::join(extras, " ")));
}

ExitCode Main(int argc, char** argv) {
  CLI::App app("", "opserve");
  app.get_formatter()->enable_footer_formatting(false);
  app.require_subcommand(0, 1);
  SharedFlags flags;
  Declare(app, flags);
  Action action;
  AddCommand<TestCommand>(app, "test", action);
  AddCommand<RunCommand>(app, "run", action);
  AddCommand<OpCommand>(app, "op", action);
  AddCommand<BenchCommand>(app, "bench", action);
  AddCommand<CompareCommand>(app, "compare", action);
  AddCommand<FuzzCommand>(app, "fuzz", action);
  AddCommand<ExplainCommand>(app, "explain", action);
  AddCommand<OpsCommand>(app, "ops", action);
  AddCommand<InfoCommand>(app, "info", action);
  AddModelCommands(app, action);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return ExitCode::kOk;
  } catch (const CLI::ParseError& error) {
    const bool has_extras = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr;
    return Context({.json = app.count("--json") > 0})
        .Report(UsageError(has_extras ? DescribeExtras(app) : error.what()));
  }
  if (!action) {
    std::cerr << app.help();
    return ExitCode::kInvalid;
  }

  Context context(flags);
  try {
    const ExitCode exit_code = action(context);
    if (std::cout) return exit_code;
    return context.Report({Code::kInvalidArgument, "cannot write to standard output"});
  } catch (const Error& error) {
    return context.Report(error);
  } catch (const std::bad_alloc&) {
    return context.Report({Code::kResourceExhausted, "this machine is out of memory"});
  } catch (const std::exception& error) {
    return context.Report({Code::kInternal, error.what()});
  }
}

}  // namespace
}  // namespace opserve::client::cli

int main(int argc, char** argv) { return static_cast<int>(opserve::client::cli::Main(argc, argv)); }
