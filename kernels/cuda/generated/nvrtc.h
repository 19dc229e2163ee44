// Compiles CUDA source at run time.
#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace opserve::cuda {

// A cubin for a GPU such as sm_90, which is `architecture` 90. The source may include the headers
// that BUILD embeds. The first call loads NVRTC, which the rest of the back end does not need.
absl::StatusOr<std::string> CompileCubin(const std::string& source, int architecture);

}  // namespace opserve::cuda
