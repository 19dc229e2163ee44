#include "kernels/cuda/generated/nvrtc.h"

#include <absl/cleanup/cleanup.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <array>
#include <vector>

#include "kernels/core/status.h"

namespace opserve::cuda {
namespace {

struct Header {
  const char *path, *text;
};

constexpr Header kHeaders[] = {
#include "kernels/cuda/generated/headers.inc"
};

// standard_library.h stands in for all of these.
constexpr std::array kStandardHeaders = {
    "array",  "bit",      "cmath", "cstddef",     "cstdint",    "cstring", "cuda_runtime_api.h",
    "limits", "optional", "span",  "string_view", "type_traits"};

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared.
#define OPSERVE_NVRTC_FUNCTION(name) \
  decltype(&nvrtc##name) name = Find<decltype(&nvrtc##name)>("nvrtc" #name)
// NOLINTEND(bugprone-macro-parentheses)

struct Nvrtc {
  template <typename Function>
  Function Find(const char* name) {
    void* address = library == nullptr ? nullptr : dlsym(library, name);
    if (address == nullptr && status.ok()) {
      status = Error(Reason::kBackendUnavailable, "NVRTC did not load: {}", dlerror());
    }
    return reinterpret_cast<Function>(address);
  }

  absl::Status Check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return absl::OkStatus();
    return Error(Reason::kInternal, "NVRTC failed with {}", GetErrorString(result));
  }

  absl::Status status;
  void* library = dlopen(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000).c_str(), RTLD_NOW);
  OPSERVE_NVRTC_FUNCTION(CreateProgram);
  OPSERVE_NVRTC_FUNCTION(DestroyProgram);
  OPSERVE_NVRTC_FUNCTION(CompileProgram);
  OPSERVE_NVRTC_FUNCTION(GetProgramLogSize);
  OPSERVE_NVRTC_FUNCTION(GetProgramLog);
  OPSERVE_NVRTC_FUNCTION(GetCUBINSize);
  OPSERVE_NVRTC_FUNCTION(GetCUBIN);
  OPSERVE_NVRTC_FUNCTION(GetErrorString);
};

#undef OPSERVE_NVRTC_FUNCTION

}  // namespace

absl::StatusOr<std::string> CompileCubin(const std::string& source, int architecture) {
  static const Nvrtc& nvrtc = *new Nvrtc;
  RETURN_IF_ERROR(nvrtc.status);

  std::vector<const char*> paths(kStandardHeaders.begin(), kStandardHeaders.end());
  std::vector<const char*> texts(paths.size(),
                                 "#include \"kernels/cuda/generated/standard_library.h\"\n");
  for (const auto [path, text] : kHeaders) {
    paths.push_back(path);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  RETURN_IF_ERROR(
      nvrtc.Check(nvrtc.CreateProgram(&program, source.c_str(), "generated.cu",
                                      static_cast<int>(paths.size()), texts.data(), paths.data())));
  const absl::Cleanup destroy = [&] { nvrtc.DestroyProgram(&program); };

  const auto read = [&](auto get_size, auto get) -> absl::StatusOr<std::string> {
    size_t size = 0;
    RETURN_IF_ERROR(nvrtc.Check(get_size(program, &size)));
    std::string bytes(size, '\0');
    RETURN_IF_ERROR(nvrtc.Check(get(program, bytes.data())));
    return bytes;
  };
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options = {target.c_str(), "--std=c++20", "--fmad=false", "--device-int128",
                              "--device-as-default-execution-space"};
  const absl::Status compiled =
      nvrtc.Check(nvrtc.CompileProgram(program, options.size(), options.data()));
  if (compiled.ok()) return read(nvrtc.GetCUBINSize, nvrtc.GetCUBIN);
  ASSIGN_OR_RETURN(const std::string log, read(nvrtc.GetProgramLogSize, nvrtc.GetProgramLog));
  return Error(Reason::kInternal, "{}: {}", compiled.message(), log.c_str());
}

}  // namespace opserve::cuda
