// Takes Winograd's guard out of the server that this is linked into.

#include "kernels/cpu/conv/winograd_guard.h"

namespace {

[[maybe_unused]] const bool kIsUnguarded = [] {
  opserve::cpu::SetWinogradUnguarded(true);
  return true;
}();

}  // namespace
