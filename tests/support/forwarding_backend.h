#pragma once

#include "kernels/backend/backend.h"

namespace opserve::testing {

// A base for test back ends that change one thing about another.
class ForwardingBackend : public Backend {
 public:
  explicit ForwardingBackend(const Backend& inner) : inner_(inner) {}

  std::string_view name() const override { return inner_.name(); }
  std::string description() const override { return inner_.description(); }
  Device& device() const override { return inner_.device(); }
  int slot_count() const override { return inner_.slot_count(); }
  KernelOr Prepare(const KernelRequest& request) const override { return inner_.Prepare(request); }

 private:
  const Backend& inner_;
};

}  // namespace opserve::testing
