// Rewrites the op reference in the checkout from which `bazel run` was called.

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/kernels/ops/page.h"

namespace opserve::op_reference {
namespace {

absl::Status Update() {
  const char* checkout = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  if (checkout == nullptr)
    return absl::FailedPreconditionError(fmt::format("run {}", kUpdateCommand));
  ASSIGN_OR_RETURN(const std::string page, Page());
  std::ofstream file(std::filesystem::path(checkout) / kPagePath);
  file << page << std::flush;
  return file ? absl::OkStatus() : absl::UnknownError(fmt::format("cannot write {}", kPagePath));
}

}  // namespace
}  // namespace opserve::op_reference

int main() {
  const absl::Status status = opserve::op_reference::Update();
  if (!status.ok()) fmt::println(stderr, "update: {}", status.message());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}
