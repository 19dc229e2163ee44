#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/network_file.h"
#include "client/cli/timing.h"
#include "client/lib/bridge.h"

namespace opserve::client::cli {
namespace {

struct Results {
  RunStats first_run;
  Timing compute;
  std::optional<Timing> round_trip;

  double requests_per_second() const { return round_trip.value_or(compute).runs_per_second; }
};

Results MeasureNetwork(const BenchCommand& command, const Client& client, const NetworkFile& file) {
  const Network network = file.Build(client);
  Inputs resident;
  for (const auto& [name, value] : file.inputs) resident.emplace(name, client.Upload(value));

  const std::chrono::duration<double> phase(command.seconds / (command.compute_only ? 1 : 2));
  Results results{.first_run = network.Time(resident, file.options)};  // Compiles the plan.
  results.compute = Measure([&] { return network.Time(resident, file.options).compute_ms; }, phase,
                            command.compute_only ? command.concurrency : 1);
  if (command.compute_only) return results;

  Inputs on_host;
  for (const auto& [name, value] : std::exchange(resident, {})) {
    on_host.emplace(name, std::get<Tensor>(value).Download());
  }
  const auto round_trip = [&] {
    const auto start = std::chrono::steady_clock::now();
    network.Run(on_host, file.options);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
  };
  results.round_trip = Measure(round_trip, phase, command.concurrency);
  return results;
}

Json ToJson(const Timing& timing) {
  return {{"median_ms", timing.median_ms},
          {"min_ms", timing.min_ms},
          {"p99_ms", timing.p99_ms},
          {"runs", timing.runs}};
}

void PrintRow(Console& console, std::string_view label, const Timing& timing) {
  console.Print(fmt::format("{:10} {:>11.4f} {:>11.4f} {:>11.4f} {:>8}", label, timing.median_ms,
                            timing.min_ms, timing.p99_ms, timing.runs));
}

}  // namespace

ExitCode BenchCommand::Execute(Context& context) const {
  const NetworkFile file = LoadNetworkFile(context, network, MissingInputs::kRandom);
  context.HideTransfers();
  const Client& client = context.Connect();
  const Results results =
      internal::InContext(network.path, [&] { return MeasureNetwork(*this, client, file); });
  const RunStats& stats = results.first_run;
  context.WarnOfFallbacks(stats.fallbacks);

  if (context.flags().json) {
    context.Print({{"backend", stats.backend},
                   {"precision", stats.precision},
                   {"compute", ToJson(results.compute)},
                   {"round_trip", results.round_trip ? ToJson(*results.round_trip) : Json()},
                   {"requests_per_second", results.requests_per_second()},
                   {"concurrency", concurrency},
                   {"fallbacks", stats.fallbacks}});
    return ExitCode::kOk;
  }
  Console& console = context.console();
  console.Print(console.Paint(
      fmt::format("{} on {}, {}", network.path, stats.backend, stats.precision), Style::kBold));
  console.Print(
      fmt::format("{:10} {:>11} {:>11} {:>11} {:>8}", "", "median ms", "min ms", "p99 ms", "runs"));
  PrintRow(console, "compute", results.compute);
  if (results.round_trip) PrintRow(console, "round trip", *results.round_trip);
  console.Print(fmt::format("{:.1f} requests a second from {}", results.requests_per_second(),
                            Counted(concurrency, "caller")));
  return ExitCode::kOk;
}

}  // namespace opserve::client::cli
