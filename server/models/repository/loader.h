// From a model's files to versions that are ready to serve.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/models/repository/model.h"
#include "server/models/repository/model_files.h"

namespace opserve::serving {

// A session's network, on its way into the repository.
struct NetworkToSave {
  std::shared_ptr<const Network> network;
  RunOptions options;  // Only the precision and `exact` count.
};

// For one load of one model, on one thread. Its arguments outlive it.
class Loader {
 public:
  Loader(const ModelFiles& files, const Runtime& runtime, const RequestContext& request_context)
      : files_(files), runtime_(runtime), request_context_(request_context) {}

  // Comes first. The configuration is `json` if that is given, else the file's, else empty.
  absl::Status ReadConfig(const std::string& name, std::optional<std::string_view> json = {});

  const inference::ModelConfig& config() const { return config_; }
  void WarnOfIgnoredFields() const;

  // Those that the configuration serves, ascending.
  absl::StatusOr<std::vector<int64_t>> Versions() const;

  // Reads a version and warms it up. A `saved` network takes the place of its file.
  absl::StatusOr<std::unique_ptr<Servable>> Load(int64_t version,
                                                 std::shared_ptr<Statistics> statistics,
                                                 const NetworkToSave& saved = {}) const;

 private:
  absl::StatusOr<std::filesystem::path> FindNetworkFile(int64_t version) const;
  absl::StatusOr<std::unique_ptr<Servable>> LoadEnsemble(Servable::Description description) const;
  absl::Status ReadNetwork(const std::filesystem::path& file, inference::ModelConfig& config,
                           Model::Parts& parts) const;
  absl::StatusOr<CompiledPlan> PlanFor(const Model::Parts& parts, const Types& inputs) const;
  std::vector<NetworkTensor> OutputsOf(const Model::Parts& parts) const;
  absl::Status ReadSignature(bool is_imported, Servable::Description& description,
                             Model::Parts& parts) const;
  // The sequences, the ragged batches or the length buckets that the configuration asks for.
  absl::Status ReadScheduling(const Servable::Description& description, Model::Parts& parts) const;
  absl::Status ReadLabels(Servable::Description& description) const;

  const ModelFiles& files_;
  const Runtime& runtime_;
  const RequestContext& request_context_;
  inference::ModelConfig config_;
  absl::Status suits_gpu_;
};

}  // namespace opserve::serving
