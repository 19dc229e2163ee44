#include "server/models/repository/registry.h"

#include <absl/strings/escaping.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <utf8_validity.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "server/errors/errors.h"
#include "server/models/repository/ensemble_graph.h"
#include "server/models/repository/saved_network.h"

namespace opserve::serving {
namespace {

constexpr std::chrono::milliseconds kPoll(5);

absl::Status UnknownModel(const std::string& name) {
  return Error(Reason::kNetworkNotFound, "unknown model {:?}: none of that name is loaded", name);
}

// A parser's message may quote any bytes of a file.
std::string ReasonOf(const absl::Status& failure) {
  const std::string_view message = failure.message();
  return utf8_range::IsStructurallyValid(message) ? std::string(message)
                                                  : absl::CHexEscape(message);
}

// A model's description passes through the heap, which would otherwise keep that much.
void TrimHeap() { malloc_trim(0); }

using Servables = std::vector<std::shared_ptr<Servable>>;

std::vector<const Footprint*> FootprintsOf(const Servables& served) {
  std::vector<const Footprint*> footprints;
  for (const std::shared_ptr<Servable>& each : served) {
    if (const auto* model = dynamic_cast<const Model*>(each.get())) {
      footprints.push_back(&model->footprint());
    }
  }
  return footprints;
}

// Evicts as much as the models hold for shapes beyond their largest, and says whether it could.
// Whichever forms go, their runs still find enough that can give way.
bool DropSpareForms(const Servables& served) {
  std::map<Device*, int64_t> spare;
  for (const Footprint* footprint : FootprintsOf(served)) {
    for (Device* device : footprint->devices()) spare[device] += footprint->SpareBytes(*device);
  }
  bool has_dropped = false;
  for (const auto [device, bytes] : spare) has_dropped |= bytes > 0 && device->Evict(bytes);
  return has_dropped;
}

// What the requests of `served` need on each device.
std::map<const Device*, int64_t> HeadroomFor(const Servables& served) {
  std::map<const Device*, int64_t> headroom;
  for (const Footprint* footprint : FootprintsOf(served)) {
    for (const Device* device : footprint->devices())
      headroom[device] += footprint->RecentRunBytes();
  }
  return headroom;
}

// The one among `draining` on which a sequence goes on. A start ends it there instead.
std::shared_ptr<Servable> HolderOf(const Servables& draining, std::string_view version,
                                   const std::string& owner, const SequenceTag& tag) {
  for (const std::shared_ptr<Servable>& old : std::views::reverse(draining)) {
    if (!version.empty() && ParseVersion(version) != old->version()) continue;
    if (tag.is_start) old->sequences()->End(owner, tag.id);
    if (old->sequences()->IsOpen(owner, tag.id)) return old;
  }
  return nullptr;
}

}  // namespace

Registry::Registry(const ServingOptions& options, Engine& engine, Device& host)
    : repository_(options.repositories),
      cache_(options.cache_bytes),
      runtime_{engine, host, options, cache_, std::bind_front(&Registry::Find, this)} {}

absl::StatusOr<std::shared_ptr<Servable>> Registry::Find(const std::string& name,
                                                         std::string_view version,
                                                         const std::string& owner,
                                                         const SequenceTag& tag) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return UnknownModel(name);
  const Entry& entry = found->second;
  if (auto holder = HolderOf(entry.draining, version, owner, tag)) return holder;
  if (!entry.versions.empty()) {
    if (version.empty()) return entry.versions.rbegin()->second;
    const auto model = entry.versions.find(ParseVersion(version).value_or(-1));
    if (model != entry.versions.end()) return model->second;
    return Error(Reason::kNetworkNotFound, "model {:?} has no version {:?}; it serves {}", name,
                 version, fmt::join(std::views::keys(entry.versions), ", "));
  }
  if (entry.is_loading)
    return Unavailable("MODEL_NOT_READY", fmt::format("model {:?} is loading", name));
  if (entry.last_load.ok()) return Error(Reason::kNetworkNotFound, "model {:?} was unloaded", name);
  return Unavailable("MODEL_NOT_READY",
                     fmt::format("model {:?} failed to load: {}", name, ReasonOf(entry.last_load)));
}

absl::StatusOr<std::shared_ptr<Model>> Registry::FindModel(const std::string& name,
                                                           std::string_view version) const {
  ASSIGN_OR_RETURN(const std::shared_ptr<Servable> found, Find(name, version));
  if (auto model = std::dynamic_pointer_cast<Model>(found)) return model;
  return Error(
      Reason::kUnsupported,
      "model {:?} is an ensemble, which only the inference protocol runs; its members are {}", name,
      MembersOf(found->config()));
}

Servables Registry::Served(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  Servables models;
  for (const auto& [each, entry] : entries_) {
    if (name.empty() || each == name) {
      std::ranges::copy(std::views::values(entry.versions), std::back_inserter(models));
    }
  }
  return models;
}

Servables Registry::Draining() const {
  const std::lock_guard lock(mutex_);
  Servables models;
  for (const auto& [name, entry] : entries_)
    std::ranges::copy(entry.draining, std::back_inserter(models));
  return models;
}

std::vector<ModelState> Registry::Index() const {
  std::set<std::string> names = repository_.ModelNames();
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [name, entry] : entries_) names.insert(name);
  }
  std::vector<ModelState> index;
  index.reserve(names.size());
  for (const std::string& name : names) {
    const auto model = Find(name, "");
    const absl::Status ready = model.ok() ? (*model)->CheckReady() : absl::OkStatus();
    index.push_back(ready.ok() ? StateOf(name)
                               : ModelState{name, {}, "UNAVAILABLE", ReasonOf(ready)});
  }
  return index;
}

ModelState Registry::StateOf(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return {name, {}, "UNAVAILABLE", "not loaded"};
  const Entry& entry = found->second;
  const std::string failure = ReasonOf(entry.last_load);
  if (entry.versions.empty()) {
    if (entry.is_loading) return {name, {}, "LOADING", ""};
    return {name, {}, "UNAVAILABLE", failure.empty() ? "unloaded" : failure};
  }
  const auto versions = std::views::keys(entry.versions);
  return {name,
          {versions.begin(), versions.end()},
          "READY",
          failure.empty() ? "" : "the last reload failed: " + failure};
}

bool Registry::has_failed_model() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(std::views::values(entries_), [](const Entry& entry) {
    return entry.versions.empty() && !entry.last_load.ok();
  });
}

void Registry::NoticeFault(const absl::Status& status) {
  if (!HasReason(status, Reason::kDeviceLost)) return;
  has_lost_device_ = true;
  if (runtime_.options.on_device_lost) runtime_.options.on_device_lost(status);
}

absl::Status Registry::LoadAtStart(const std::vector<std::string>& names,
                                   const RequestContext& request_context) {
  std::set<std::string> wanted(names.begin(), names.end());
  if (wanted.erase("*") > 0 || runtime_.options.control_mode != ControlMode::kExplicit) {
    wanted.merge(repository_.ModelNames());
  }
  for (const std::string& name : wanted) {
    const std::lock_guard lock(mutex_);
    if (CheckModelName(name).ok()) entries_[name] = {.is_loading = true, .was_asked_for = true};
  }
  absl::Status first_failure;
  for (const std::string& name : wanted) {
    // An ensemble may have brought it.
    if (Served(name).empty()) first_failure.Update(LoadWithMembers(name, {}, request_context));
  }
  return first_failure;
}

void Registry::EndIdleSequences() {
  Servables drained;  // Freed without the lock.
  const std::lock_guard lock(mutex_);
  for (auto& [name, entry] : entries_) {
    for (const auto& [version, model] : entry.versions) {
      if (SequenceTable* sequences = model->sequences()) sequences->EndIdle(Clock::now());
    }
    for (std::shared_ptr<Servable>& old : entry.draining) {
      old->sequences()->EndIdle(Clock::now());
      // A request that holds it may yet start a sequence.
      if (old.use_count() == 1 && old->sequences()->open_count() == 0)
        drained.push_back(std::move(old));
    }
    std::erase(entry.draining, nullptr);
  }
}

absl::Status Registry::Load(const std::string& name, const Overrides& overrides,
                            const RequestContext& request_context) {
  RETURN_IF_ERROR(CheckControl());
  RETURN_IF_ERROR(CheckModelName(name));
  // So that a request for what is nowhere leaves no entry behind.
  RETURN_IF_ERROR(About("model", name, FilesOf(name, overrides).status()));
  RETURN_IF_ERROR(LoadWithMembers(name, overrides, request_context));
  const std::lock_guard lock(mutex_);
  if (entries_.contains(name)) entries_[name].was_asked_for = true;
  return absl::OkStatus();
}

absl::Status Registry::Unload(const std::string& name, const RequestContext& request_context,
                              bool with_members) {
  RETURN_IF_ERROR(CheckControl());
  const std::vector<std::string> members =
      with_members ? MembersOfModel(name) : std::vector<std::string>();
  RETURN_IF_ERROR(Remove(name, request_context));
  for (const std::string& member : members) {
    if (IsUnneeded(member)) RETURN_IF_ERROR(Unload(member, request_context, with_members));
  }
  return absl::OkStatus();
}

absl::Status Registry::Refresh(const std::string& name,
                               const std::function<absl::Status()>& confirm,
                               const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const ModelLock model_lock, LockModel(name, request_context));
  return Reload(name, {}, {}, request_context, confirm);
}

absl::Status Registry::Remove(const std::string& name, const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const ModelLock model_lock, LockModel(name, request_context));
  const bool is_on_disk = !absl::IsNotFound(repository_.Find(name).status());
  Entry old;
  {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(name);
    if (found == entries_.end()) {
      return is_on_disk ? absl::OkStatus() : UnknownModel(name);
    }
    old = std::exchange(found->second, {.in_use = found->second.in_use});
    if (!is_on_disk) entries_.erase(found);
  }
  std::ranges::move(std::views::values(old.versions), std::back_inserter(old.draining));
  for (const std::shared_ptr<Servable>& model : old.draining) {
    model->Retire();
    if (SequenceTable* sequences = model->sequences()) sequences->EndAll();
  }
  old.draining.clear();
  spdlog::info("model {:?} is unloaded", name);
  while (!old.in_use.expired()) {
    RETURN_IF_ERROR(request_context.Check());
    std::this_thread::sleep_for(kPoll);
  }
  for (Device* device : runtime_.engine.devices()) device->Trim();
  TrimHeap();
  return absl::OkStatus();
}

bool Registry::IsFailedEnsemble(const std::string& name) const {
  return !StateOf(name).reason.empty() && !MembersOfModel(name).empty();
}

absl::StatusOr<int64_t> Registry::Save(const std::string& name, const NetworkToSave& saved,
                                       const RequestContext& request_context) {
  RETURN_IF_ERROR(CheckControl());
  ASSIGN_OR_RETURN(const ModelLock model_lock, LockModel(name, request_context));
  ASSIGN_OR_RETURN(const int64_t version,
                   About("model", name, Write(name, saved, request_context)));
  // The version is there now, so it is loaded even if the caller has gone.
  absl::Status served = Reload(name, {}, {version, saved}, {});
  if (served.ok() && !Find(name, std::to_string(version)).ok()) {
    served = Error(Reason::kInvalidRequest, "the model's version_policy leaves it out");
  }
  if (served.ok()) return version;
  return WithContext(served, fmt::format("saved as version {}, but not served", version));
}

absl::Status Registry::CheckControl() const {
  if (runtime_.options.control_mode == ControlMode::kExplicit) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "loading, unloading and saving models need a server that was started with "
               "--model-control-mode explicit");
}

absl::StatusOr<Registry::ModelLock> Registry::LockModel(const std::string& name,
                                                        const RequestContext& request_context) {
  RETURN_IF_ERROR(CheckModelName(name));
  for (;;) {
    RETURN_IF_ERROR(request_context.Check());
    std::unique_lock lock(mutex_);
    if (model_unlocked_.wait_for(lock, 10 * kPoll, [&] { return changing_.insert(name).second; }))
      break;
  }
  return ModelLock(nullptr, [this, name](void*) {
    const std::lock_guard lock(mutex_);
    changing_.erase(name);
    model_unlocked_.notify_all();
  });
}

absl::StatusOr<ModelFiles> Registry::FilesOf(const std::string& name,
                                             const Overrides& overrides) const {
  if (!overrides.files.empty()) return ModelFiles::Uploaded(overrides.files);
  ASSIGN_OR_RETURN(std::filesystem::path folder, repository_.Find(name));
  return ModelFiles::InFolder(std::move(folder));
}

std::vector<std::string> Registry::MembersOfModel(const std::string& name) const {
  if (const auto served = Find(name, ""); served.ok()) return MembersOf((*served)->config());
  const absl::StatusOr<ModelFiles> files = FilesOf(name, {});
  if (!files.ok()) return {};
  const RequestContext no_limit;
  Loader loader(*files, runtime_, no_limit);
  return loader.ReadConfig(name).ok() ? MembersOf(loader.config()) : std::vector<std::string>();
}

absl::Status Registry::LoadWithMembers(const std::string& name, const Overrides& overrides,
                                       const RequestContext& request_context) {
  // Whatever fails here, the ensemble's own load will name.
  const auto load_members = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const ModelFiles files, FilesOf(name, overrides));
    Loader loader(files, runtime_, request_context);
    RETURN_IF_ERROR(loader.ReadConfig(name, overrides.config_json));
    ASSIGN_OR_RETURN(
        const std::vector<std::string> members,
        AllMembersOf(loader.config(), std::bind_front(&Registry::MembersOfModel, this)));
    for (const std::string& member : members) {
      if (!Served(member).empty()) continue;
      RETURN_IF_ERROR(repository_.Find(member).status());
      Refresh(member, nullptr, request_context).IgnoreError();
    }
    return absl::OkStatus();
  };
  load_members().IgnoreError();
  ASSIGN_OR_RETURN(const ModelLock model_lock, LockModel(name, request_context));
  return Reload(name, overrides, {}, request_context);
}

bool Registry::IsUnneeded(const std::string& member) const {
  for (const std::shared_ptr<Servable>& model : Served()) {
    if (std::ranges::count(MembersOf(model->config()), member) > 0) return false;
  }
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(member);
  return found != entries_.end() && !found->second.versions.empty() && !found->second.was_asked_for;
}

bool Registry::HasRetiredVersion(const std::string& name) {
  const std::lock_guard lock(mutex_);
  const Entry& entry = entries_[name];
  return entry.in_use.use_count() > std::ssize(entry.versions) + std::ssize(entry.draining);
}

absl::Status Registry::Reload(const std::string& name, const Overrides& overrides,
                              const SavedVersion& saved, const RequestContext& request_context,
                              const std::function<absl::Status()>& confirm) {
  {
    const std::lock_guard lock(mutex_);
    entries_[name].is_loading = true;
  }
  const auto load = [&] {
    const Device::LoadingScope loading(HeadroomFor(Served()));
    return Catching([&] { return LoadVersions(name, overrides, saved, request_context); });
  };
  const bool was_crowded = HasRetiredVersion(name);
  absl::StatusOr<Versions> versions = load();
  if (HasReason(versions.status(), Reason::kOutOfMemory)) {
    while (HasRetiredVersion(name) && request_context.Check().ok())
      std::this_thread::sleep_for(kPoll);
    if (DropSpareForms(Served()) || was_crowded) versions = load();
  }
  if (confirm && versions.ok()) {
    if (absl::Status confirmed = confirm(); !confirmed.ok()) versions = std::move(confirmed);
  }
  {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[name];
    entry.is_loading = false;
    entry.last_load = versions.status();
    if (versions.ok()) {
      entry.versions.swap(*versions);
      for (const auto& [version, old] : *versions) {
        if (old->sequences() != nullptr) entry.draining.push_back(old);
      }
    }
    // Nothing is left of an upload that failed.
    if (entry.versions.empty() && !overrides.files.empty()) entries_.erase(name);
  }
  if (versions.ok()) {
    for (const auto& [version, old] : *versions) old->Retire();
    const Device::UncachedScope uncached;
    versions->clear();
    EndIdleSequences();
    spdlog::info("model {:?} serves version {}", name, fmt::join(StateOf(name).versions, ", "));
  } else {
    spdlog::warn("model {:?} failed to load: {:?}", name, versions.status().message());
    NoticeFault(versions.status());
  }
  runtime_.host.TrimIdle();
  TrimHeap();
  return About("model", name, versions.status());
}

absl::StatusOr<Registry::Versions> Registry::LoadVersions(const std::string& name,
                                                          const Overrides& overrides,
                                                          const SavedVersion& saved,
                                                          const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const ModelFiles files, FilesOf(name, overrides));
  Loader loader(files, runtime_, request_context);
  RETURN_IF_ERROR(loader.ReadConfig(name, overrides.config_json));
  loader.WarnOfIgnoredFields();
  RETURN_IF_ERROR(
      AllMembersOf(loader.config(), std::bind_front(&Registry::MembersOfModel, this)).status());
  ASSIGN_OR_RETURN(const std::vector<int64_t> numbers, loader.Versions());

  std::shared_ptr<void> in_use;
  Versions old;
  {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[name];
    in_use = entry.in_use.lock();
    if (in_use == nullptr) entry.in_use = in_use = std::make_shared<int>();
    old = entry.versions;
  }
  Versions versions;
  for (const int64_t number : numbers) {
    const Clock::time_point start = Clock::now();
    absl::StatusOr<std::unique_ptr<Servable>> model = loader.Load(
        number, old.contains(number) ? old[number]->statistics() : std::make_shared<Statistics>(),
        number == saved.first ? saved.second : NetworkToSave());
    if (!model.ok()) return WithContext(model.status(), fmt::format("version {}", number));
    (*model)->statistics()->NoteLoad(Clock::now() - start);
    versions[number] =
        std::shared_ptr<Servable>(model->release(), [in_use](Servable* unused) mutable {
          delete unused;
          in_use.reset();
        });
  }
  return versions;
}

absl::StatusOr<int64_t> Registry::Write(const std::string& name, const NetworkToSave& saved,
                                        const RequestContext& request_context) {
  ASSIGN_OR_RETURN(const std::filesystem::path folder, repository_.FindOrPlace(name));
  const ModelFiles files = ModelFiles::InFolder(folder);
  Loader loader(files, runtime_, request_context);
  RETURN_IF_ERROR(loader.ReadConfig(name));
  const Device::LoadingScope loading(HeadroomFor(Served()));
  const absl::Status trial = loader.Load(0, nullptr, saved).status();
  NoticeFault(trial);
  RETURN_IF_ERROR(trial);
  return AddVersion(folder, kSavedNetworkFile, [&](Append append) {
    return WriteSavedNetwork(saved.network->spec(), saved.options, [&](std::string_view bytes) {
      RETURN_IF_ERROR(request_context.Check());
      return append(bytes);
    });
  });
}

}  // namespace opserve::serving
