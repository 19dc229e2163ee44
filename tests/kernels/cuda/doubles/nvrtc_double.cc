// Runs generated kernels on the harness. NVRTC compiles each as it would for a GPU, and the
// linker's
// --wrap lets this note the text that went in. When the cubin is loaded, the host's compiler builds
// that same text against the emulator.
//
// With EMU_CUBIN_DIR, each cubin is also written there, beside its source.

#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "tests/kernels/cuda/harness/emulator.h"

namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

constexpr const char* kSourceName = "generated.cc";

// A thread loads each cubin before it compiles the next.
thread_local Files last_files;
thread_local size_t last_cubin_size;

decltype(&nvrtcCreateProgram) real_create_program;
decltype(&nvrtcGetCUBINSize) real_get_cubin_size;

nvrtcResult CreateProgram(nvrtcProgram* program, const char* source, const char* name, int count,
                          const char* const* texts, const char* const* paths) {
  last_files = {
#include "tests/kernels/cuda/harness/generated_headers.inc"
      {kSourceName, source}};
  // The host has its own standard library and toolkit.
  for (int i = 0; i < count; ++i) {
    if (std::string_view(paths[i]).starts_with("kernels/")) last_files[paths[i]] = texts[i];
  }
  return real_create_program(program, source, name, count, texts, paths);
}

nvrtcResult GetCubinSize(nvrtcProgram program, size_t* size) {
  const nvrtcResult result = real_get_cubin_size(program, size);
  last_cubin_size = *size;
  return result;
}

void Write(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

// A test's servers share their libraries, since each start generates one.
void* LoadOnHost(const Files& files, const std::string& name) {
  const char* shared = std::getenv("TEST_TMPDIR");
  std::string folder = fs::temp_directory_path() / "opserve-generated-XXXXXX";
  if (shared != nullptr) folder = fs::path(shared) / "generated-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) emu::Fail("there is no folder for a generated kernel");
  const fs::path library = fs::path(shared != nullptr ? shared : folder) / (name + ".so");
  if (!fs::exists(library)) {
    for (const auto& [path, text] : files) Write(fs::path(folder) / path, text);
    const std::string command = fmt::format(
        "cd '{}' && '{}' -std=c++20 -O1 -w -Wno-psabi -fPIC -shared -fno-gnu-unique "
        "-fno-strict-aliasing "
        "-Wl,-Bsymbolic "
        "-I. -I'{}' -include tests/kernels/cuda/harness/generated_prelude.h {} -o built.so",
        folder, OPSERVE_HOST_COMPILER, OPSERVE_CUDA_INCLUDE, kSourceName);
    // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): all of it is our own text.
    if (std::system(command.c_str()) != 0)
      emu::Fail("the host's compiler refuses a generated kernel");
    fs::rename(fs::path(folder) / "built.so", library);
  }
  void* loaded = dlopen(library.c_str(), RTLD_NOW);
  if (loaded == nullptr) emu::Fail(dlerror());
  fs::remove_all(folder);
  return loaded;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

void* __real_dlsym(void* library, const char* name);

void* __wrap_dlsym(void* library, const char* name) {
  void* real = __real_dlsym(library, name);
  const auto interpose = [real]<typename Function>(Function ours, Function& original) {
    original = reinterpret_cast<Function>(real);
    return reinterpret_cast<void*>(ours);
  };
  if (std::string_view(name) == "nvrtcCreateProgram")
    return interpose(&CreateProgram, real_create_program);
  if (std::string_view(name) == "nvrtcGetCUBINSize")
    return interpose(&GetCubinSize, real_get_cubin_size);
  return real;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  const std::string_view cubin(static_cast<const char*>(code), last_cubin_size);
  if (!cubin.starts_with("\177ELF")) return cudaErrorInvalidKernelImage;
  std::string all;
  for (const auto& [path, text] : last_files) all += text;
  const std::string name = fmt::format("{:x}", std::hash<std::string>{}(all));
  if (const char* folder = std::getenv("EMU_CUBIN_DIR")) {
    Write(fs::path(folder) / (name + ".cubin"), cubin);
    Write(fs::path(folder) / (name + ".cu"), last_files[kSourceName]);
  }
  void* loaded = LoadOnHost(last_files, name);
  *static_cast<emu::Services*>(dlsym(loaded, "emulator_services")) = {
      &emu::builtins, emu::DynamicShared, emu::Lane, emu::SyncThreads, emu::Exchange, emu::Mma};
  *library = static_cast<cudaLibrary_t>(loaded);
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = static_cast<cudaKernel_t>(dlsym(library, name));
  return *kernel != nullptr ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return dlclose(library) == 0 ? cudaSuccess : cudaErrorInvalidValue;
}
