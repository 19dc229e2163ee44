// The models that are served, and the loading, unloading and saving that changes them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/models/repository/loader.h"
#include "server/models/repository/options.h"
#include "server/models/repository/repository.h"

namespace opserve::serving {

struct ModelState {
  std::string name;
  std::vector<int64_t> versions;  // Those that are served, ascending.
  std::string_view state;         // READY, LOADING or UNAVAILABLE.
  std::string reason;             // UTF-8.
};

// What a load request sends in place of the repository's files.
struct Overrides {
  std::optional<std::string_view> config_json;
  ModelFiles::Uploads files;
};

// Thread-safe. Changes to one model are serialized, and requests never wait for them: a request
// holds its version, and a load publishes all its versions at once, when they are warm.
class Registry {
 public:
  // All three outlive it.
  Registry(const ServingOptions& options, Engine& engine, Device& host);

  const Runtime& runtime() const { return runtime_; }
  const Repository& repository() const { return repository_; }

  // An empty version is the highest. A sequence of `owner` stays with the version that it started
  // on, even once that has been replaced.
  absl::StatusOr<std::shared_ptr<Servable>> Find(const std::string& name, std::string_view version,
                                                 const std::string& owner = {},
                                                 const SequenceTag& tag = {}) const;
  // Refuses an ensemble.
  absl::StatusOr<std::shared_ptr<Model>> FindModel(const std::string& name,
                                                   std::string_view version) const;
  // Every version of a model, ascending, or of all models for an empty name.
  std::vector<std::shared_ptr<Servable>> Served(const std::string& name = {}) const;
  // The versions that have been replaced, and on which sequences may go on.
  std::vector<std::shared_ptr<Servable>> Draining() const;
  // By name, with the models of the repository that are not loaded.
  std::vector<ModelState> Index() const;
  ModelState StateOf(const std::string& name) const;
  // Whether a model is unavailable because its load failed.
  bool has_failed_model() const;

  // Tells the server if `status` is a fatal device error.
  void NoticeFault(const absl::Status& status);
  bool has_lost_device() const { return has_lost_device_; }

  // Loads those that the control mode asks for, and gives the first failure.
  absl::Status LoadAtStart(const std::vector<std::string>& names,
                           const RequestContext& request_context);

  // Ends the sequences that have been idle for too long, and frees what only they kept.
  void EndIdleSequences();

  // These three need explicit control. After a failed load, what served before still does. An
  // ensemble brings those of its members that are not loaded.
  absl::Status Load(const std::string& name, const Overrides& overrides,
                    const RequestContext& request_context);
  // Returns once the last request has finished, and the model's memory is free. `with_members` also
  // unloads those that only ensembles brought, and that no other needs.
  absl::Status Unload(const std::string& name, const RequestContext& request_context,
                      bool with_members = false);
  // Writes a new version, gives its number and loads the model. A network that does not suit the
  // model's configuration is refused before anything is written.
  absl::StatusOr<int64_t> Save(const std::string& name, const NetworkToSave& saved,
                               const RequestContext& request_context);

  // These three are for the poller. `confirm` comes between the load and its publication.
  absl::Status Refresh(const std::string& name, const std::function<absl::Status()>& confirm,
                       const RequestContext& request_context);
  absl::Status Remove(const std::string& name, const RequestContext& request_context);
  bool IsFailedEnsemble(const std::string& name) const;

 private:
  using Versions = std::map<int64_t, std::shared_ptr<Servable>>;
  using SavedVersion = std::pair<int64_t, NetworkToSave>;
  using ModelLock = std::shared_ptr<void>;

  struct Entry {
    Versions versions;
    std::vector<std::shared_ptr<Servable>> draining;  // Replaced, with sequences that may go on.
    bool is_loading = false;
    bool was_asked_for = false;  // Or else an ensemble brought it.
    absl::Status last_load;
    // Every version of this name holds it, also one that only its last requests still use.
    std::weak_ptr<void> in_use;
  };

  absl::Status CheckControl() const;
  absl::StatusOr<ModelLock> LockModel(const std::string& name,
                                      const RequestContext& request_context);
  absl::StatusOr<ModelFiles> FilesOf(const std::string& name, const Overrides& overrides) const;

  // Those of the version that serves, or else of the configuration on disk.
  std::vector<std::string> MembersOfModel(const std::string& name) const;
  absl::Status LoadWithMembers(const std::string& name, const Overrides& overrides,
                               const RequestContext& request_context);
  bool IsUnneeded(const std::string& member) const;

  // These need the model's lock. The first says whether requests still use a replaced version.
  bool HasRetiredVersion(const std::string& name);
  absl::Status Reload(const std::string& name, const Overrides& overrides,
                      const SavedVersion& saved, const RequestContext& request_context,
                      const std::function<absl::Status()>& confirm = nullptr);
  absl::StatusOr<Versions> LoadVersions(const std::string& name, const Overrides& overrides,
                                        const SavedVersion& saved,
                                        const RequestContext& request_context);
  absl::StatusOr<int64_t> Write(const std::string& name, const NetworkToSave& saved,
                                const RequestContext& request_context);

  const Repository repository_;
  ResponseCache cache_;
  const Runtime runtime_;
  std::atomic<bool> has_lost_device_ = false;

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> changing_;  // The names that are locked.
  std::condition_variable model_unlocked_;
};

}  // namespace opserve::serving
