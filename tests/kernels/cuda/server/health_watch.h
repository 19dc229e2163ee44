// A client of gRPC's standard health service.
#pragma once

#include <memory>
#include <string>

namespace opserve {

class HealthWatch {
 public:
  explicit HealthWatch(const std::string& address);
  ~HealthWatch();

  // Waits for the next status: "SERVING", "NOT_SERVING", or "" once the stream has ended.
  std::string Next();

 private:
  struct Call;
  const std::unique_ptr<Call> call_;
};

}  // namespace opserve
