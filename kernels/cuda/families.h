// Which families of kernels are in use.
#pragma once

#include <map>
#include <string>

#include "kernels/backend/cuda_families.h"

namespace opserve::cuda {

class Families {
 public:
  // For the self-check. It checks generated kernels on a Map, and waits for them.
  static Families Only(Family family);

  bool is_on(Family family) const { return !disabled_.contains(family); }
  // Those that are off, each with the reason.
  const std::map<Family, std::string>& disabled() const { return disabled_; }

  // Families that launch its kernels are switched off too. A family keeps its first reason.
  void Disable(Family family, const std::string& reason);

  bool generates_at_once = false;

 private:
  std::map<Family, std::string> disabled_;
};

}  // namespace opserve::cuda
