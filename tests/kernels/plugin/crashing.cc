// A plugin whose op crashes in the way that its attribute names. With $CRASH_AT_LOAD, the library
// does so when it is loaded.

#include <opserve/plugin.h>

#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

// A write to a string literal is a fault that no sanitizer foresees.
void WriteToConstant() { *const_cast<volatile char*>("constant") = 0; }

int Recurse(int depth) {
  volatile char frame[256] = {};
  return depth == 0 ? 0 : Recurse(depth - 1) + frame[depth % 256];
}

const char* CrashIn(std::string_view function, const OpserveCall* call) {
  if (OpserveFindAttr(call, "where")->text != function) return nullptr;
  const std::string_view how = OpserveFindAttr(call, "how")->text;
  if (how == "write") WriteToConstant();
  if (how == "abort") std::abort();
  if (how == "trap") __builtin_trap();
  if (how == "recursion") Recurse(1 << 30);
  if (how == "thread") std::thread(WriteToConstant).join();
  return "it did not crash";
}

const char* Infer(const OpserveCall* call, OpserveType*) { return CrashIn("infer", call); }
const char* Accept(const OpserveCall* call, int64_t*) { return CrashIn("accept", call); }
const char* Run(const OpserveCall* call) { return CrashIn("run", call); }

[[gnu::constructor]] void Load() {
  if (std::getenv("CRASH_AT_LOAD") != nullptr) std::abort();
}

const OpserveAttrDef kAttrs[] = {
    {"where", OPSERVE_WORD, "\"run\"", "The function.", "infer, accept, run"},
    {"how", OPSERVE_WORD, "\"write\"", "The fault.", "write, abort, trap, recursion, thread"},
};
const OpserveOp kOp = {"Crash", "Ends the server.", "x", "float32", kAttrs, 2, Infer};
const OpserveKernel kKernel = {"Crash", OPSERVE_CPU, "loop", Accept, Run};

}  // namespace

const OpservePlugin opserve_plugin = {OPSERVE_PLUGIN_VERSION, "crashing", &kKernel, 1, &kOp, 1};
