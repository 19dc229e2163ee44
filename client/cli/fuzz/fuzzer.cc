#include "client/cli/fuzz/fuzzer.h"

#include <algorithm>
#include <cmath>

#include "client/cli/fuzz/recipes.h"
#include "client/lib/bridge.h"

namespace opserve::fuzz {
namespace {

using client::internal::Throw;
using Outcome = Trial::Outcome;

// Most guesses at a plugin's op may be illegal.
constexpr int64_t kDrawsPerCall = 50, kLeastDraws = 2000;
// A smaller call gets other values, which may miss a fault that depends on them.
constexpr int kValueSeeds = 4;
constexpr int kMaxUncompared = 200;  // Before the first call that is compared.
constexpr int kMaxShrinkTrials = 10'000;

client::OpInfo FindOp(const client::Client& client, const std::string& name) {
  for (client::OpInfo& op : client.Ops()) {
    if (op.name != name) continue;
    if (!op.inputs.empty() && op.typed_inputs.empty()) {
      throw client::Error(client::Code::kFailedPrecondition,
                          "the server is older than this client, and lists no schema for its ops; "
                          "upgrade it");
    }
    if (!RunsOtherOps(op)) return std::move(op);
    if (op.subgraphs.empty()) {
      Throw(Reason::kInvalidRequest, "{} only transforms another op, so fuzz that one", name);
    }
    Throw(Reason::kInvalidRequest, "{} only runs its subgraphs, so fuzz the ops in those", name);
  }
  // The server's own refusal suggests a spelling.
  client.Call(name, {}).Wait();
  Throw(Reason::kUnknownOp, "unknown op {:?}", name);
}

std::vector<DType> DTypesOf(const client::OpInfo& op, const std::string& only) {
  std::vector<DType> dtypes;
  for (const DType dtype : kAllDTypes) {
    const bool is_taken = op.dtypes.empty() || std::ranges::count(op.dtypes, NameOf(dtype)) > 0;
    if (is_taken && (only.empty() || only == NameOf(dtype))) dtypes.push_back(dtype);
  }
  if (!dtypes.empty()) return dtypes;
  Throw(Reason::kDtypeMismatch, "{} takes {}, not {:?}", op.name, fmt::join(op.dtypes, ", "), only);
}

class Fuzzer {
 public:
  Fuzzer(const client::Client& client, const Options& options)
      : client_(client),
        options_(options),
        op_(FindOp(client, options.op)),
        dtypes_(DTypesOf(op_, options.dtype)),
        recipe_(FindRecipe(op_)) {}

  void Run(Report& report, const Progress& progress) const {
    std::mt19937_64 random(options_.seed);
    std::string why_illegal;
    for (int64_t draws = std::max(kDrawsPerCall * options_.calls, kLeastDraws);
         draws > 0 && report.compared < options_.calls && !IsHopeless(report); --draws) {
      const uint64_t value_seed = random();
      const Attempt attempt = Make(Choices(random), value_seed);
      const Trial& trial = attempt.finding.trial;
      if (trial.outcome == Outcome::kIllegal) {
        why_illegal = trial.message;
        ++report.illegal;
        continue;
      }
      if (trial.outcome == Outcome::kUncompared) {
        report.why_uncompared = trial.message;
        ++report.uncompared;
        continue;
      }
      ++report.compared;
      for (const std::string& kernel : trial.kernels) ++report.kernels[kernel];
      progress(report.compared, trial);
      if (trial.outcome == Outcome::kAgreed) continue;
      report.first = attempt.finding;
      report.shrunk = Smallest(attempt);
      return;
    }
    if (report.compared > 0) return;
    Throw(Reason::kInvalidRequest, "no call of {} was compared, of {} legal and {} illegal: {}",
          op_.name, report.uncompared, report.illegal,
          report.uncompared > 0 ? report.why_uncompared : why_illegal);
  }

 private:
  struct Attempt {
    Record record;
    uint64_t value_seed;
    Finding finding;
  };

  static bool IsHopeless(const Report& report) {
    return report.compared == 0 && report.uncompared >= kMaxUncompared;
  }

  Attempt Make(Choices choices, uint64_t value_seed) const {
    Draft draft(std::move(choices), op_, dtypes_, value_seed,
                options_.plain ? Manner::kPlain : Manner::kAwkward);
    recipe_ != nullptr ? recipe_(draft) : GuessCall(draft);
    Call call = draft.Finish();
    Trial trial = Try(client_, call, options_.tolerance);
    if (const std::optional<int> count = OutputCountFrom(trial.message)) {
      call.output_count = *count;
      trial = Try(client_, call, options_.tolerance);
    }
    return {draft.record(), value_seed, {std::move(call), std::move(trial)}};
  }

  Finding Smallest(Attempt best) const {
    int trials = 0;
    Shrink(best.record, [&](const Record& record) -> std::optional<Record> {
      for (int i = 0; i < kValueSeeds; ++i) {
        if (best.finding.trial.outcome == Outcome::kServerLost) break;
        if (++trials > kMaxShrinkTrials) break;
        Attempt attempt = Make(Choices(record), best.value_seed + i);
        const Outcome outcome = attempt.finding.trial.outcome;
        if (outcome == Outcome::kAgreed) continue;
        if (outcome == Outcome::kIllegal || outcome == Outcome::kUncompared) break;
        best = std::move(attempt);
        return best.record;
      }
      return std::nullopt;
    });
    return best.finding;
  }

  const client::Client& client_;
  const Options& options_;
  const client::OpInfo op_;
  const std::vector<DType> dtypes_;
  const Recipe recipe_;
};

}  // namespace

Report Fuzz(const client::Client& client, const std::string& backend, const Options& options,
            const Progress& progress) {
  Report report{backend.empty() || backend == "auto" ? client.Info().default_backend : backend};
  if (report.backend == "reference") {
    Throw(Reason::kInvalidRequest, "that would compare the reference with itself");
  }
  for (const double tolerance :
       {options.tolerance.rtol.value_or(0), options.tolerance.atol.value_or(0)}) {
    if (std::isfinite(tolerance) && tolerance >= 0) continue;
    Throw(Reason::kInvalidRequest, "a tolerance must be finite and not negative, got {}",
          tolerance);
  }
  Fuzzer(client, options).Run(report, progress);
  return report;
}

}  // namespace opserve::fuzz
