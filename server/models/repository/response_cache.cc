#include "server/models/repository/response_cache.h"

#include <openssl/evp.h>

#include <memory>
#include <new>

namespace opserve::serving {
namespace {

// About what an output's description and its block's padding take.
constexpr int64_t kOutputOverhead = 512;

void Check(int result) {
  if (result != 1) throw std::bad_alloc();
}

}  // namespace

ResponseCache::Key ResponseCache::KeyOf(std::string_view context, std::span<const Tensor> inputs) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  Check(digest != nullptr && EVP_DigestInit(digest.get(), EVP_sha256()));
  const auto add = [&](const void* bytes, size_t size) {
    Check(EVP_DigestUpdate(digest.get(), &size, sizeof(size)));
    Check(EVP_DigestUpdate(digest.get(), bytes, size));
  };
  add(context.data(), context.size());
  for (const Tensor& input : inputs) {
    add(input.shape().data(), input.shape().size() * sizeof(int64_t));
    add(input.data(), input.type().byte_size());
  }
  Key key;
  Check(EVP_DigestFinal(digest.get(), key.data(), nullptr));
  return key;
}

std::optional<std::vector<OutputPart>> ResponseCache::Find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return std::nullopt;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->outputs;
}

void ResponseCache::Insert(const Key& key, uint64_t model, std::vector<OutputPart> outputs) {
  int64_t bytes = 0;
  for (const OutputPart& output : outputs) bytes += output.type.byte_size() + kOutputOverhead;
  const std::lock_guard lock(mutex_);
  if (bytes > max_bytes_ || places_.contains(key)) return;
  while (bytes_ + bytes > max_bytes_) Erase(entries_.begin());
  places_[key] = entries_.insert(entries_.end(), {key, model, std::move(outputs), bytes});
  bytes_ += bytes;
}

void ResponseCache::Forget(uint64_t model) {
  const std::lock_guard lock(mutex_);
  for (auto place = entries_.begin(); place != entries_.end();) {
    place = place->model == model ? Erase(place) : std::next(place);
  }
}

ResponseCache::Place ResponseCache::Erase(Place place) {
  bytes_ -= place->bytes;
  places_.erase(place->key);
  return entries_.erase(place);
}

}  // namespace opserve::serving
