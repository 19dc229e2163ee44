#include <bit>

#include "kernels/core/device.h"

namespace opserve {

Buffer::Shared Buffer::StandIn(Shared contents) {
  auto stand_in = std::make_shared<Buffer>(contents->device_, nullptr, contents->size_, nullptr);
  stand_in->contents_ = std::move(contents);
  return stand_in;
}

absl::StatusOr<Buffer::Shared> Buffer::Contents(const Shared& buffer, Reading reading) {
  if (!buffer->is_stand_in()) return buffer;
  {
    const std::lock_guard lock(buffer->mutex_);
    buffer->is_read_by_runs_ |= reading == Reading::kInEveryRun;
    if (buffer->contents_ != nullptr) return buffer->contents_;
  }
  if (reading == Reading::kOnce) return buffer->Rebuilt();
  return buffer->Cached("contents", [&] { return buffer->Rebuilt(); });
}

Buffer::~Buffer() {
  for (const auto& [name, weak] : derived_) {
    const Shared form = weak.lock();
    if (form == nullptr) continue;
    const std::lock_guard lock(form->device_.mutex_);
    form->device_.derived_.erase(form->id_);
  }
  if (!is_stand_in()) device_.ReturnBlock(data_, {device_.BlockSizeFor(size_), owner_});
}

absl::StatusOr<Buffer::Shared> Buffer::Derived(const std::string& form,
                                               absl::FunctionRef<absl::StatusOr<Shared>()> derive,
                                               const Rebuild& rebuild) const {
  if (!is_stand_in()) return Cached(form, derive);
  return Cached(form, [&]() -> absl::StatusOr<Shared> {
    ASSIGN_OR_RETURN(Shared made, derive());
    made = StandIn(std::move(made));
    Shared released;  // Freed once the lock is released.
    const std::lock_guard lock(mutex_);
    // The previous form can then be evicted, so a new shape needs no memory for both.
    if (rebuild && (contents_ == nullptr || !is_read_by_runs_)) {
      released = contents_ != nullptr ? std::exchange(contents_, nullptr) : lossless_form_;
      lossless_form_ = made;
      rebuild_ = rebuild;
    }
    return made;
  });
}

int64_t Buffer::BytesHeldOn(const Device& device) const {
  std::vector<Shared> parts;
  {
    const std::lock_guard lock(mutex_);
    parts.push_back(contents_);
    for (const auto& [name, weak] : derived_) parts.push_back(weak.lock());
  }
  int64_t bytes = &device == &device_ && !is_stand_in() ? device_.BlockSizeFor(size_) : 0;
  for (const Shared& part : parts) bytes += part != nullptr ? part->BytesHeldOn(device) : 0;
  return bytes;
}

absl::StatusOr<Buffer::Shared> Buffer::Rebuilt() const {
  std::unique_lock lock(mutex_);
  const Shared source = lossless_form_;
  const Rebuild rebuild = rebuild_;
  lock.unlock();
  ASSIGN_OR_RETURN(const Shared form, Contents(source));
  ASSIGN_OR_RETURN(Shared contents, device_.Allocate(size_));
  RETURN_IF_ERROR(rebuild(form->data(), contents->data()));
  return contents;
}

absl::StatusOr<Buffer::Shared> Buffer::Cached(
    const std::string& form, absl::FunctionRef<absl::StatusOr<Shared>()> derive) const {
  const auto find = [&] {
    const std::lock_guard lock(mutex_);
    const auto found = derived_.find(form);
    return found != derived_.end() ? found->second.lock() : nullptr;
  };
  if (Shared kept = find()) return kept;
  const std::lock_guard deriving(deriving_);
  if (Shared rivals = find()) return rivals;
  ASSIGN_OR_RETURN(Shared buffer, derive());

  const std::lock_guard lock(mutex_);
  if (std::has_single_bit(derived_.size())) {  // Now and then, so that adding one stays cheap.
    std::erase_if(derived_, [](const auto& entry) { return entry.second.expired(); });
  }
  derived_[form] = buffer;
  const std::lock_guard device_lock(buffer->device_.mutex_);
  buffer->device_.derived_.emplace(buffer->id_, buffer);
  return buffer;
}

}  // namespace opserve
