// Comes before the source of a generated kernel when the host's compiler builds it.
#pragma once

#include "tests/kernels/cuda/harness/emulator.h"

namespace emu {

extern "C" {
Services emulator_services;
}

void* DynamicShared() { return emulator_services.dynamic_shared(); }
int Lane() { return emulator_services.lane(); }
void SyncThreads(int line) { emulator_services.sync_threads(line); }

const WarpValues& Exchange(unsigned mask, const Registers& mine) {
  return emulator_services.exchange(mask, mine);
}

void Mma(MmaOperand operand, float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  emulator_services.mma(operand, d, a, b);
}

}  // namespace emu

#define threadIdx emu::emulator_services.builtins->thread
#define blockIdx emu::emulator_services.builtins->block

// Inlining it all would only take time.
#undef __forceinline__
#define __forceinline__ inline
