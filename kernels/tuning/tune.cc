#include "kernels/tuning/tune.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace opserve::tuning {
namespace {

// The runs that measure the layers' errors take about this long, unless there must be more to have
// kLeastProbes of them. Beyond that, neighbouring layers are measured together.
constexpr double kProbingMs = 20'000;
constexpr size_t kLeastProbes = 16, kMaxProbeSamples = 3;
// A smaller gain may be noise, and does not repay any error.
constexpr double kWorthwhile = 0.95;
constexpr int kTimingRuns = 5;

class Tuner {
 public:
  explicit Tuner(const Request& request) : request_(request), runner_(request.runner) {}

  absl::StatusOr<Tuning> Run() && {
    RETURN_IF_ERROR(RunStrict());
    ASSIGN_OR_RETURN(std::vector<Layer> layers, Calibrate());
    Candidates candidates(request_.network, std::move(layers), request_.allocate);
    const Choice strict(candidates.layers().size(), Format::kFloat32);
    ASSIGN_OR_RETURN(Options options, TimeFormats(candidates));
    ASSIGN_OR_RETURN(Choice choice, Search(candidates, options));
    ASSIGN_OR_RETURN(Candidate tuned, candidates.Make(choice));
    RETURN_IF_ERROR(TimeWhole(*tuned.network));
    if (choice == strict || result_.tuned_ms > kWorthwhile * result_.strict_ms) {
      choice = strict;
      ASSIGN_OR_RETURN(tuned, candidates.Make(choice));
      result_.tuned_ms = result_.strict_ms;
      result_.tuning_error = result_.held_out_error = 0;
    }
    ASSIGN_OR_RETURN(result_.network, PartOf(*tuned.network, request_.network.spec().outputs));
    for (size_t i = 0; i < choice.size(); ++i) {
      for (const Product& product : candidates.layers()[i].products) {
        result_.nodes.push_back({product.node, choice[i]});
      }
    }
    return std::move(result_);
  }

 private:
  using Options = std::vector<std::vector<Option>>;  // Of each layer, with float32 first.

  struct Case {
    Sample inputs, want;
  };

  absl::StatusOr<Case> CaseOf(const Sample& inputs) const {
    ASSIGN_OR_RETURN(Sample outputs, runner_.Run(request_.network, inputs));
    RETURN_IF_ERROR(CheckHasNoNan(outputs, request_.network.spec().outputs));
    for (Tensor& output : outputs) {
      ASSIGN_OR_RETURN(Tensor kept, request_.allocate(output.type()));
      std::copy_n(output.data(), output.type().byte_size(), kept.data());
      output = std::move(kept);
    }
    return Case{inputs, std::move(outputs)};
  }

  // Every fourth sample is held out, and the last of two or three.
  absl::Status RunStrict() {
    std::vector<Sample> samples;
    for (const Sample& given : request_.samples) {
      ASSIGN_OR_RETURN(std::vector<Sample> parts,
                       SplitBatch(given, request_.network.spec().inputs, request_.allocate));
      const bool fits = std::ranges::all_of(given, [&, i = 0](const Tensor& input) mutable {
        return CheckInput(request_.network.spec().inputs[i++], input.type()).ok();
      });
      // A dynamic first axis need not count samples, so it is cut only if there are no others.
      if (fits && (request_.samples.size() > 1 || !runner_.Run(request_.network, parts[0]).ok())) {
        parts = {given};
      }
      if (fits && parts.size() > 1) {
        ASSIGN_OR_RETURN(Case whole, CaseOf(given));
        uncut_.push_back(std::move(whole));
      }
      std::ranges::move(parts, std::back_inserter(samples));
      RETURN_IF_ERROR(CheckSampleCount(std::ssize(samples)));
    }
    for (size_t i = 0; i < samples.size(); ++i) {
      RETURN_IF_ERROR(request_.report("running strict", i, samples.size()));
      absl::StatusOr<Case> made = CaseOf(samples[i]);
      if (!made.ok()) return WithContext(made.status(), fmt::format("sample {}", i));
      const bool is_held_out = i > 0 && i % 4 == std::min<size_t>(samples.size(), 4) - 1;
      (is_held_out ? held_out_ : tuning_).push_back(*std::move(made));
    }
    result_.tuning_samples = std::ssize(tuning_);
    result_.held_out_samples = std::ssize(held_out_);
    ASSIGN_OR_RETURN(result_.strict_ms, runner_.Time(request_.network, tuning_[0].inputs));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Layer>> Calibrate() const {
    const auto evaluate = [&](const std::vector<std::string>& names) -> absl::StatusOr<Sample> {
      ASSIGN_OR_RETURN(const auto constants,
                       PartOf(request_.network, names, /*keeps_inputs=*/false));
      // There, a parameter that is an output is not copied.
      const Runner on_host{runner_.engine,
                           {.backend = std::string(runner_.engine.reference().name())},
                           runner_.request_context};
      return on_host.Run(*constants, {});
    };
    ASSIGN_OR_RETURN(std::vector<Layer> layers, FindLayers(request_.network, evaluate));
    if (layers.empty()) return layers;
    std::vector<std::string> names;
    for (const Layer& layer : layers) {
      if (std::ranges::count(names, layer.input) == 0) names.push_back(layer.input);
    }
    ASSIGN_OR_RETURN(const auto watched, PartOf(request_.network, names));
    for (size_t i = 0; i < tuning_.size(); ++i) {
      RETURN_IF_ERROR(request_.report("measuring ranges", i, tuning_.size()));
      ASSIGN_OR_RETURN(const Sample values, runner_.Run(*watched, tuning_[i].inputs));
      for (Layer& layer : layers) {
        layer.activations.Add(values[std::ranges::find(names, layer.input) - names.begin()],
                              layer.channel_axis());
      }
    }
    std::erase_if(layers, [](const Layer& layer) { return !layer.activations.show_range(); });
    return layers;
  }

  // An option's error is only its layer's noise so far.
  absl::StatusOr<Options> TimeFormats(Candidates& candidates) const {
    Options options(candidates.layers().size());
    if (options.empty()) return options;
    const auto profile = [&](Format format) -> absl::StatusOr<std::vector<double>> {
      RETURN_IF_ERROR(
          request_.report("timing formats", static_cast<int>(format), kNarrowFormats.size() + 1));
      ASSIGN_OR_RETURN(const Candidate all, candidates.Make(Choice(options.size(), format)));
      absl::StatusOr<std::vector<double>> times =
          candidates.Profile(all, runner_, tuning_[0].inputs);
      if (IsSpoiled(times.status())) return std::vector<double>(options.size(), INFINITY);
      return times;
    };
    ASSIGN_OR_RETURN(const std::vector<double> of_float32, profile(Format::kFloat32));
    for (size_t i = 0; i < options.size(); ++i) options[i] = {{Format::kFloat32, of_float32[i], 0}};
    for (const Format format : kNarrowFormats) {
      ASSIGN_OR_RETURN(const std::vector<double> times, profile(format));
      for (size_t i = 0; i < options.size(); ++i) {
        // Each format is coarser than those before it.
        if (times[i] < kWorthwhile * options[i].back().ms &&
            std::isfinite(candidates.NoiseOf(i, format))) {
          options[i].push_back(
              {format, times[i], std::max(candidates.NoiseOf(i, format), kLeastNoise)});
        } else {
          candidates.Forget(i, format);
        }
      }
    }
    return options;
  }

  // Turns the options' noises into errors of the outputs.
  absl::Status Probe(Candidates& candidates, Options& options) const {
    std::vector<size_t> layers;
    for (size_t i = 0; i < options.size(); ++i) {
      if (options[i].size() > 1) layers.push_back(i);
    }
    const auto runs = static_cast<size_t>(kProbingMs / (result_.strict_ms + 1));
    const size_t probes = std::min(std::max(runs, kLeastProbes), layers.size());
    const auto cases = std::span(tuning_).first(
        std::clamp<size_t>(runs / probes, 1, std::min(kMaxProbeSamples, tuning_.size())));
    for (size_t probe = 0; probe < probes; ++probe) {
      RETURN_IF_ERROR(request_.report("measuring errors", probe, probes));
      const std::span<const size_t> together(layers.begin() + layers.size() * probe / probes,
                                             layers.begin() + layers.size() * (probe + 1) / probes);
      Choice choice(options.size(), Format::kFloat32);
      for (const size_t i : together) choice[i] = options[i].back().format;
      ASSIGN_OR_RETURN(const std::vector<double> errors,
                       ErrorsOf(candidates, choice, cases, INFINITY));
      double square = 0;
      for (const double error : errors) square += std::pow(std::clamp(error, 1e-9, 1e3), 2);
      for (const size_t i : together) {
        const double gain =
            square / errors.size() / together.size() / options[i].back().square_error;
        for (Option& option : options[i]) option.square_error *= gain;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Choice> Search(Candidates& candidates, Options& options) {
    Choice fastest = Retreat(options).After(0);
    ASSIGN_OR_RETURN(const bool is_fastest_enough, Fits(candidates, fastest));
    if (is_fastest_enough) {
      ASSIGN_OR_RETURN(const bool holds, Holds(candidates, fastest));
      if (holds) return fastest;
    }
    RETURN_IF_ERROR(Probe(candidates, options));
    const Retreat retreat(options);
    size_t too_few = 0, enough = retreat.move_count();
    result_.tuning_error = 0;
    const int64_t rounds = std::bit_width(enough);
    for (int64_t round = 0; enough - too_few > 1; ++round) {
      RETURN_IF_ERROR(request_.report("searching", round, rounds));
      const size_t middle = std::midpoint(too_few, enough);
      ASSIGN_OR_RETURN(const bool fits, Fits(candidates, retreat.After(middle)));
      (fits ? enough : too_few) = middle;
    }
    // Where the held-out samples refuse a choice, it goes on back, in ever longer strides.
    for (size_t stride = 1; enough < retreat.move_count(); stride *= 2) {
      ASSIGN_OR_RETURN(const bool fits,
                       stride == 1 ? true : Fits(candidates, retreat.After(enough)));
      ASSIGN_OR_RETURN(const bool holds, fits ? Holds(candidates, retreat.After(enough)) : false);
      if (holds) break;
      enough = std::min(enough + stride, retreat.move_count());
    }
    return enough < retreat.move_count() ? retreat.After(enough)
                                         : Choice(options.size(), Format::kFloat32);
  }

  // A wrong value can become an index or a shape that fails the run.
  static bool IsSpoiled(const absl::Status& status) { return absl::IsInvalidArgument(status); }

  // It stops after the first that is over `limit`.
  absl::StatusOr<std::vector<double>> ErrorsOf(Candidates& candidates, const Choice& choice,
                                               std::span<const Case> cases, double limit) const {
    ASSIGN_OR_RETURN(const Candidate candidate, candidates.Make(choice));
    std::vector<double> errors;
    for (const auto& [inputs, want] : cases) {
      const absl::StatusOr<Sample> got = runner_.Run(*candidate.network, inputs);
      if (!IsSpoiled(got.status())) RETURN_IF_ERROR(got.status());
      if (errors.emplace_back(got.ok() ? ErrorOf(*got, want) : INFINITY) > limit) break;
    }
    return errors;
  }

  // Whether the choice leaves room on the tuning samples. If so, it notes their error.
  absl::StatusOr<bool> Fits(Candidates& candidates, const Choice& choice) {
    ASSIGN_OR_RETURN(const std::vector<double> errors,
                     ErrorsOf(candidates, choice, tuning_, request_.max_error));
    if (errors.back() > request_.max_error || LikelyLargest(errors) > request_.max_error)
      return false;
    result_.tuning_error = std::ranges::max(errors);
    tuning_errors_ = errors;
    return true;
  }

  // The same with the held-out samples too, for the last choice that fitted.
  absl::StatusOr<bool> Holds(Candidates& candidates, const Choice& choice) {
    if (!uncut_.empty()) {
      ASSIGN_OR_RETURN(const std::vector<double> of_whole,
                       ErrorsOf(candidates, choice, uncut_, request_.max_error));
      if (of_whole.back() > request_.max_error) return false;
    }
    if (held_out_.empty()) return true;
    RETURN_IF_ERROR(request_.report("checking", 0, 1));
    ASSIGN_OR_RETURN(const std::vector<double> errors,
                     ErrorsOf(candidates, choice, held_out_, request_.max_error));
    result_.held_out_error = std::ranges::max(errors);
    std::vector<double> all = tuning_errors_;
    all.insert(all.end(), errors.begin(), errors.end());
    return result_.held_out_error <= request_.max_error && LikelyLargest(all) <= request_.max_error;
  }

  absl::Status TimeWhole(const Network& tuned) {
    result_.tuned_ms = INFINITY;
    for (int run = 0; run < kTimingRuns; ++run) {
      RETURN_IF_ERROR(request_.report("timing the result", run, kTimingRuns));
      ASSIGN_OR_RETURN(const double strict_ms, runner_.Time(request_.network, tuning_[0].inputs));
      ASSIGN_OR_RETURN(const double tuned_ms, runner_.Time(tuned, tuning_[0].inputs));
      result_.strict_ms = std::min(result_.strict_ms, strict_ms);
      result_.tuned_ms = std::min(result_.tuned_ms, tuned_ms);
    }
    return absl::OkStatus();
  }

  // Only float32 may count as exact, even where the samples are all zeros.
  static constexpr double kLeastNoise = 1e-100;

  const Request& request_;
  const Runner& runner_;
  std::vector<Case> tuning_, held_out_;
  std::vector<Case> uncut_;  // A batch whose first axis may not count samples after all.
  std::vector<double> tuning_errors_;
  Tuning result_;
};

}  // namespace

absl::StatusOr<Tuning> Tune(const Request& request) { return Tuner(request).Run(); }

}  // namespace opserve::tuning
