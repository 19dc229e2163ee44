#include "client/cli/command_line.h"

#include <climits>
#include <memory>

#include "client/cli/commands.h"
#include "client/cli/completion/script.h"
#include "client/cli/fuzz/command.h"
#include "client/cli/models/commands.h"
#include "client/cli/option_kinds.h"
#include "kernels/core/version.h"

namespace opserve::client::cli {
namespace {

void AddNetworkFiles(CLI::App& app, NetworkFlags& flags) {
  app.add_option("NETWORK", flags.path,
                 "An .onnx, .mindir or .opserve file, a workload file, or a served model's name")
      ->type_name("")
      ->required();
  app.add_option("--weights", flags.weights, "A checkpoint with a .mindir model's weights")
      ->type_name("FILE.ckpt");
}

void AddNetwork(CLI::App& app, NetworkFlags& flags) {
  AddNetworkFiles(app, flags);
  AddCount(app, "--model-version", flags.model_version, INT_MAX,
           "Of a served model. By default its highest");
  AddRepeated(
      app, "--input", flags.inputs.files, "[NAME=]FILE",
      "A .npy file, a JPEG or a PNG for each input, in order or by name, or a .npz archive. With "
      "none, the workload's first case gives the inputs");
  AddRepeated(app, "--shape", flags.inputs.shapes, "[NAME=]N,C,H,W",
              "A random input of this shape, or the shape for a picture");
  AddPerChannel(app, "--mean", flags.inputs.normalization.mean, /*floor=*/-HUGE_VAL,
                "Subtracted from a picture, whose values go from 0 to 1");
  AddPerChannel(app, "--std", flags.inputs.normalization.deviation, /*floor=*/0,
                "Then divides it. Each takes one value, or one per channel");
}

// Their variables are read with the library's own code, and only for a named server.
void AddCredentials(CLI::App& app, CredentialFlags& flags) {
  const auto add = [&](const std::string& name, std::string& value, const std::string& help) {
    return app.add_option(name, value, help)->type_name("FILE")->group("ACCESS");
  };
  add("--token-file", flags.token_file, "Holds the bearer token. Or $OPSERVE_TOKEN_FILE");
  app.add_flag("--tls", flags.tls, "Use TLS, trusting the system's authorities. Or $OPSERVE_TLS")
      ->group("ACCESS");
  add("--tls-ca", flags.tls_ca, "Use TLS, trusting these authorities. Or $OPSERVE_TLS_CA");
  add("--tls-cert", flags.tls_cert, "This client's certificate. Or $OPSERVE_TLS_CERT");
  add("--tls-key", flags.tls_key, "Its key. Or $OPSERVE_TLS_KEY");
  add("--tls-server-name", flags.tls_server_name,
      "The name in the server's certificate. Or $OPSERVE_TLS_SERVER_NAME")
      ->type_name("HOST");
}

void Declare(CLI::App& app, SharedFlags& flags) {
  app.description("Runs tensor ops and networks on an opserved server.");
  app.add_option("--server", flags.server,
                 "The server, or replicas with commas between. With none, a private one is started")
      ->type_name("HOST:PORT|unix:PATH")
      ->envname("OPSERVE_SERVER");
  AddChoice(app, "--backend", flags.backend, {"auto", "cpu", "cuda", "reference"},
            "Where to compute");
  AddChoice(app, "--precision", flags.precision, {"bf16", "fp16", "force_fp16", "tf32", "strict"},
            "In place of the workload's own");
  app.add_flag("--no-fallback", flags.no_fallback, "Fail rather than use another back end");
  app.add_flag("--exact", flags.exact, "Rule out optimisations that round differently");
  app.add_option("--seed", flags.seed,
                 "The key of ONNX's random ops. With none, each run draws anew")
      ->type_name("N");
  app.add_option("--timeout", flags.timeout_seconds, "For each call to the server")
      ->type_name("SECONDS")
      ->check(Seconds())
      ->capture_default_str();
  app.add_flag("--json", flags.json, "Print the results as one JSON document");
  AddCount(app, "--threads", flags.threads, 1024, "Compute threads of the private server");
  AddRepeated(app, "--plugin", flags.plugins, "FILE.so", "Kernels for the private server to load");
  AddCredentials(app, flags.credentials);
  app.set_version_flag("--version", "opserve " + std::string(kVersion));
  app.footer(R"(Examples:
  opserve test tests/workloads
  opserve --server gpu-box:8001 bench net.json
  opserve test --help

Exit codes:
  0  done, and everything matched
  1  a workload failed, or a comparison diverged
  2  bad usage, an unreadable file, or a request or token that was refused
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
  AddCount(app, "-j,--jobs", command.jobs, 256, "Files at once, spread over the server's replicas");
  app.footer(R"(Examples:
  opserve test tests/workloads
  opserve test tests/workloads --jobs 8 --server gpu-1:8001,gpu-2:8001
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
  opserve run model.mindir --weights best.ckpt --input inputs.npz --output-dir out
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
  app.add_flag("--all", command.all, "List every node, however many are ok or inherited");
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

void Declare(CLI::App& app, TuneCommand& command) {
  app.description("Find the fastest mix of precisions that stays within an error, and write it");
  AddNetwork(app, command.network);
  app.add_option("--max-error", command.max_error,
                 "Of each output from strict's, as a relative L2 norm")
      ->type_name("E")
      ->required();
  app.add_option("-o,--output", command.output, "The tuned network")
      ->type_name("FILE.opserve")
      ->required();
  app.add_flag("--all", command.all, "List the format of every node");
  app.footer(
      R"(Give --input again for each further sample, or give a batch, which is cut into samples.
A quarter of them are held out, to check the result.

Examples:
  opserve tune model.onnx --input x=photos.npy --max-error 0.05 -o tuned.opserve
  opserve tune model.onnx --input a.npz --input b.npz --input c.npz --max-error 0.02 -o tuned.opserve)");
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
  app.add_flag("--plain", options.plain, "Only small calls, on moderate values");
  app.add_option("--keep", command.keep_dir, "Write each call that agrees there, as a workload")
      ->type_name("DIR");
  app.add_option("--rtol", options.tolerance.rtol, "In place of the one that follows the dtype")
      ->type_name("R");
  app.add_option("--atol", options.tolerance.atol, "In place of the one that follows the sums")
      ->type_name("A");
  app.add_option("--repro", command.repro_dir,
                 "Where to write a failure, as fuzz_OP_SEED.json or the next free name")
      ->type_name("DIR")
      ->capture_default_str();
  app.footer(R"(Examples:
  opserve fuzz MaxPool --seed 1 --plugin max_pool.so
  opserve fuzz Conv2D --server gpu-box:8001 --dtype float16 --calls 2000)");
}

void Declare(CLI::App& app, OpsCommand& command) {
  app.description("List the server's ops, or describe one");
  CLI::Option* name = app.add_option("NAME", command.name, "The op to describe")->type_name("");
  app.add_option("--search", command.search,
                 "List the ops with these words in their name, group or description")
      ->type_name("TEXT")
      ->excludes(name);
  app.footer("Examples:\n  opserve ops\n  opserve ops --search 'sparse add'\n  opserve ops Conv2D");
}

void Declare(CLI::App& app, InfoCommand& /*command*/) {
  app.description("Show the server's version, devices and limits");
  app.footer("Examples:\n  opserve info --server gpu-box:8001");
}

void Declare(CLI::App& app, HealthCommand& /*command*/) {
  app.description("Exit with 0 if the server, or one of its replicas, is ready. It needs no token");
  app.footer("Examples:\n  opserve health --server 127.0.0.1:8001 --timeout 2");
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
  AddNetworkFiles(app, command.network);
  app.add_option("--name", command.name, "The model's")->type_name("NAME")->required();
}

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

void AddCompletionCommand(CLI::App& app, Action& action) {
  CLI::App& completion = *app.add_subcommand("completion")->group("COMMANDS");
  completion.description("Print the script that completes commands and flags in a shell");
  completion.footer(R"(Examples:
  source <(opserve completion bash)
  opserve completion fish > ~/.config/fish/completions/opserve.fish)");
  const auto shell = std::make_shared<std::string>();
  AddChoice(completion, "SHELL", *shell, {"bash", "zsh", "fish"}, "The shell")->required();
  completion.callback([&app, &action, shell] {
    action = [&app, shell](Context& context) {
      context.console().Print(CompletionScript(app, *shell));
      return ExitCode::kOk;
    };
  });
}

}  // namespace

void DeclareCommandLine(CLI::App& app, SharedFlags& flags, Action& action) {
  app.get_formatter()->enable_footer_formatting(false);
  app.require_subcommand(0, 1);
  Declare(app, flags);
  AddCommand<TestCommand>(app, "test", action);
  AddCommand<RunCommand>(app, "run", action);
  AddCommand<OpCommand>(app, "op", action);
  AddCommand<BenchCommand>(app, "bench", action);
  AddCommand<CompareCommand>(app, "compare", action);
  AddCommand<TuneCommand>(app, "tune", action);
  AddCommand<FuzzCommand>(app, "fuzz", action);
  AddCommand<ExplainCommand>(app, "explain", action);
  AddCommand<OpsCommand>(app, "ops", action);
  AddCommand<InfoCommand>(app, "info", action);
  AddCommand<HealthCommand>(app, "health", action);
  AddModelCommands(app, action);
  AddCompletionCommand(app, action);
}

}  // namespace opserve::client::cli
