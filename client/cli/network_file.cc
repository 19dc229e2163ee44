#include "client/cli/network_file.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <ranges>

#include "client/lib/bridge.h"
#include "client/workload/files.h"
#include "client/workload/workload.h"
#include "kernels/core/any_rank.h"
#include "proto/wire/saved_network.h"

namespace opserve::client::cli {
namespace {

using internal::InContext;

// In the shape that `examples` has for it, or else the declared one with dynamic sizes of 1.
void AddRandomForMissing(NetworkFile& file, const Inputs& examples, Console& console) {
  for (auto [name, type] : file.declared_inputs()) {
    if (file.inputs.contains(name)) continue;
    if (examples.contains(name)) {
      type.shape = workload::TypeOf(examples.at(name)).shape;
    } else if (file.options.vmap) {
      internal::Throw(Reason::kInvalidRequest, "vmap: input {:?} needs a case, --input or --shape",
                      name);
    }
    if (HasAnyRank(type.shape)) {
      internal::Throw(Reason::kInvalidRequest,
                      "input {:?} declares no rank, so it needs --input or --shape", name);
    }
    // A batch of 1 is usual, but a height or a length of 1 is seldom what is meant.
    if (std::ranges::count(type.shape | std::views::drop(1), kDynamic) > 0) {
      console.Warn(fmt::format("input {:?} is {}, and with no --shape its dynamic sizes are 1",
                               name, ToString(type)));
    }
    std::ranges::replace(type.shape, kDynamic, 1);
    file.inputs.emplace(name, RandomOperand(type, /*seed=*/file.inputs.size()));
  }
}

void RequireAllInputs(const NetworkFile& file, const Inputs& inputs) {
  std::vector<std::string> missing;
  for (const auto& [name, type] : file.declared_inputs()) {
    if (!inputs.contains(name)) missing.push_back(fmt::format("{:?} ({})", name, ToString(type)));
  }
  if (missing.empty()) return;
  internal::Throw(Reason::kInvalidRequest, "--input is missing for {}", fmt::join(missing, ", "));
}

void LoadSamples(NetworkFile& file, const InputFlags& flags,
                 const std::optional<workload::Workload>& workload) {
  for (const InputFlags& sample : SplitSamples(flags, file.declared_inputs())) {
    file.samples.push_back(LoadInputs(sample, file.declared_inputs()));
  }
  for (int i = 0; flags.files.empty() && flags.shapes.empty() && workload &&
                  std::cmp_less(i, workload->case_count());
       ++i) {
    file.samples.push_back(workload->InputsOf(i));
  }
  if (file.samples.empty()) file.samples.push_back(LoadInputs(flags, file.declared_inputs()));
  for (size_t i = 0; i < file.samples.size(); ++i) {
    InContext(fmt::format("sample {}", i), [&] { RequireAllInputs(file, file.samples[i]); });
  }
}

// A file of that name comes first.
bool MayNameModel(const std::string& path) {
  const auto is_ending = [&](std::string_view end) { return absl::EndsWithIgnoreCase(path, end); };
  constexpr std::string_view kEndings[] = {".json", ".onnx", ".mindir", ".ckpt", ".opserve"};
  std::error_code ignored;
  return path.find('/') == std::string::npos && std::ranges::none_of(kEndings, is_ending) &&
         !std::filesystem::is_regular_file(path, ignored);
}

NetworkFile ReadSavedNetwork(const std::string& path) {
  const std::string bytes = workload::ReadFile(path);
  const auto read = [&](int64_t offset, std::span<std::byte> to) {
    std::ranges::copy(std::as_bytes(std::span(bytes)).subspan(offset, to.size()), to.begin());
    return absl::OkStatus();
  };
  const auto [spec, options] =
      internal::Unwrap(wire::ReadSavedNetwork(std::ssize(bytes), read, UnmeteredHost()));
  NetworkBuilder network;
  for (const auto& [name, type] : spec.inputs) network.Input(name, internal::FromCore(type));
  for (const auto& [name, tensor] : spec.parameters) {
    network.Parameter(name, internal::FromCore(tensor));
  }
  for (const NodeSpec& node : spec.nodes) network.Add(internal::FromCore(node));
  std::map<std::string, std::optional<TensorType>> types;
  for (const auto& [name, type] : spec.output_types) types[name] = internal::FromCore(type);
  for (const std::string& name : spec.outputs) network.Output(name, types[name]);
  NetworkFile file{.builder = std::move(network), .options = {.precision = options.precision()}};
  if (options.exact()) file.options.exact = true;
  return file;
}

Network OpenModel(Context& context, const NetworkFlags& flags) {
  if (context.flags().server.empty()) {
    internal::Throw(Reason::kInvalidFile,
                    "{}: there is no such file, and the name of a model needs --server",
                    flags.path);
  }
  const Client& client = context.Connect();
  try {
    return client.OpenModel(flags.path, flags.model_version.value_or(0));
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    internal::Throw(WithContext(internal::ToStatus(error), flags.path + " is no file"));
  }
}

}  // namespace

std::vector<std::string> NetworkFile::output_names() const {
  if (builder) return builder->outputs();
  std::vector<std::string> names(served->outputs().size());
  std::ranges::transform(served->outputs(), names.begin(), &OutputInfo::name);
  return names;
}

std::map<std::string, TensorType> NetworkFile::input_types() const {
  std::map<std::string, TensorType> types;
  for (const auto& [name, value] : inputs) types.emplace(name, workload::TypeOf(value));
  return types;
}

NetworkFile LoadNetworkFile(Context& context, const NetworkFlags& flags, MissingInputs missing) {
  const auto import_model = [&](const workload::ModelFile& model) {
    return model.ImportWith(context.Connect());
  };
  const bool is_mindir = absl::EndsWithIgnoreCase(flags.path, ".mindir");
  if (!flags.weights.empty() && !is_mindir) {
    internal::Throw(Reason::kInvalidRequest, "--weights is for a .mindir model, not for {}",
                    flags.path);
  }
  NetworkFile file;
  std::optional<workload::Workload> workload;
  if (MayNameModel(flags.path)) {
    file.served = OpenModel(context, flags);
  } else if (flags.model_version) {
    internal::Throw(Reason::kInvalidRequest,
                    "--model-version is for a served model, not for the file {}", flags.path);
  } else if (is_mindir || absl::EndsWithIgnoreCase(flags.path, ".onnx")) {
    file.builder = import_model({flags.path, is_mindir, flags.weights});
  } else if (absl::EndsWithIgnoreCase(flags.path, ".opserve")) {
    file = InContext(flags.path, [&] { return ReadSavedNetwork(flags.path); });
  } else if (absl::EndsWithIgnoreCase(flags.path, ".ckpt")) {
    internal::Throw(
        Reason::kInvalidFile,
        "{}: a checkpoint holds only weights; give it to a .mindir model with --weights",
        flags.path);
  } else {
    InContext(flags.path, [&] {
      workload.emplace(flags.path);
      file = {.builder = workload->Network(import_model), .options = workload->Options()};
    });
  }
  if (!context.flags().precision.empty()) file.options.precision = context.flags().precision;
  if (context.flags().seed) file.options.seed = context.flags().seed;

  const auto first_case = [&] {
    return workload && workload->case_count() > 0 ? workload->InputsOf(0) : Inputs();
  };
  InContext(flags.path, [&] {
    if (missing == MissingInputs::kSamples) return LoadSamples(file, flags.inputs, workload);
    file.inputs = LoadInputs(flags.inputs, file.declared_inputs());
    if (file.inputs.empty()) file.inputs = first_case();
    if (missing == MissingInputs::kRandom && file.inputs.size() < file.declared_inputs().size()) {
      AddRandomForMissing(file, first_case(), context.console());
    }
    if (missing != MissingInputs::kIgnore) RequireAllInputs(file, file.inputs);
  });
  if (std::ranges::any_of(flags.inputs.normalization.mean, [](double mean) { return mean > 1; })) {
    context.console().Warn("--mean is over 1, but a picture's values go from 0 to 1, not to 255");
  }
  return file;
}

}  // namespace opserve::client::cli
