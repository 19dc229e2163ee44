// Runs each CUDA thread as a fiber. Build this file WITHOUT sanitizers: it reports its stack
// switches and barriers to whichever sanitizer the rest of the program uses.
#include "tests/kernels/cuda/harness/emulator.h"

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>

#include <algorithm>
#include <boost/context/continuation.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>

#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber
#pragma weak __tsan_create_fiber
#pragma weak __tsan_get_current_fiber
#pragma weak __tsan_switch_to_fiber
#pragma weak __tsan_acquire
#pragma weak __tsan_release

namespace emu {

Builtins builtins;

namespace {

namespace context = boost::context;

constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = size_t{256} * 1024;

enum class State { kRunnable, kAtWarpOp, kAtBarrier, kExited };

// Whichever host thread waits for a stream runs the fibers. Boost's own `fiber` cannot move between
// threads: once resumed, it restores the exception state of the thread that it left.
struct Context {
  context::continuation fiber;
  context::stack_context memory;
  const void* stack = nullptr;
  size_t stack_bytes = 0;
  void* tsan = nullptr;
};

struct Thread : Context {
  State state;
  uint3 index;
  int barrier_line, barriers_passed, syncwarps_passed;
  unsigned mask;
  Registers sent;
};

struct Machine {
  Context scheduler;
  Thread threads[kMaxThreads];
  int thread_count, running;
  const std::function<void()>* kernel;
  void* shared;
  WarpValues exchanged;
  // Addresses that name ordering edges for ThreadSanitizer. Barriers alternate between two, or a
  // thread already at the next barrier would seem ordered before one still leaving this one.
  char block_start, block_end, barrier[2], syncwarp[kMaxThreads / kWarpSize][2];
};
Machine& machine = *new Machine();  // Never destroyed: its fibers never return.

void Release(void* edge) {
  if (__tsan_release) __tsan_release(edge);
}
void Acquire(void* edge) {
  if (__tsan_acquire) __tsan_acquire(edge);
}

context::continuation ThreadMain(context::continuation&& scheduler);

void SwitchTo(Context& to) {
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  }
  if (to.tsan) __tsan_switch_to_fiber(to.tsan, __tsan_switch_to_fiber_no_sync);
  // Control only ever comes back from `to`.
  to.fiber = to.fiber
                 ? std::move(to.fiber).resume()
                 : context::callcc(std::allocator_arg,
                                   context::preallocated(to.memory.sp, to.memory.size, to.memory),
                                   context::protected_fixedsize_stack(kStackBytes), ThreadMain);
  if (__sanitizer_finish_switch_fiber) {
    __sanitizer_finish_switch_fiber(fake_stack, &to.stack, &to.stack_bytes);
  }
}

Thread& Self() { return machine.threads[machine.running]; }

void Suspend(State state) {
  Self().state = state;
  SwitchTo(machine.scheduler);
}

context::continuation ThreadMain(context::continuation&& scheduler) {
  machine.scheduler.fiber = std::move(scheduler);
  if (__sanitizer_finish_switch_fiber) {
    __sanitizer_finish_switch_fiber(nullptr, &machine.scheduler.stack,
                                    &machine.scheduler.stack_bytes);
  }
  for (;;) {
    Acquire(&machine.block_start);
    (*machine.kernel)();
    Release(&machine.block_end);
    Suspend(State::kExited);
  }
}

void CreateStack(Thread& thread) {
  thread.memory = context::protected_fixedsize_stack(kStackBytes).allocate();
  thread.stack = static_cast<char*>(thread.memory.sp) - thread.memory.size;
  thread.stack_bytes = thread.memory.size;
  if (__tsan_create_fiber) thread.tsan = __tsan_create_fiber(0);
}

int64_t InOrder(int64_t i, int64_t count) { return Reversed() ? count - 1 - i : i; }

uint3 Unflatten(int64_t i, dim3 size) {
  return make_uint3(i % size.x, i / size.x % size.y, i / size.x / size.y);
}

// Completes one warp-wide instruction whose live lanes have all arrived, if there is one.
bool CompleteWarpOp(Thread* warp, int lanes) {
  for (int first = 0; first < lanes; ++first) {
    if (warp[first].state != State::kAtWarpOp) continue;
    const unsigned mask = warp[first].mask;
    unsigned arrived = 0, live = 0;
    for (int i = 0; i < lanes; ++i) {
      if (warp[i].state != State::kExited) live |= 1u << i;
      if (warp[i].state == State::kAtWarpOp && warp[i].mask == mask) arrived |= 1u << i;
    }
    if (arrived != (mask & live)) continue;
    machine.exchanged.present = arrived;
    for (int i = 0; i < lanes; ++i) {
      if (!(arrived >> i & 1)) continue;
      machine.exchanged.lanes[i] = warp[i].sent;
      warp[i].state = State::kRunnable;
    }
    return true;
  }
  return false;
}

// Runs one warp as far ahead of the others as CUDA allows: the worst case for a missing barrier.
void RunWarp(int first) {
  const int lanes = std::min(kWarpSize, machine.thread_count - first);
  do {
    for (int i = 0; i < lanes; ++i) {
      machine.running = first + InOrder(i, lanes);
      if (Self().state != State::kRunnable) continue;
      builtins.thread = Self().index;
      SwitchTo(Self());
    }
  } while (CompleteWarpOp(&machine.threads[first], lanes));
}

// Lets every thread through the barrier; false once they have all exited.
bool PassBarrier() {
  const State state = machine.threads[0].state;
  for (int i = 0; i < machine.thread_count; ++i) {
    Thread& thread = machine.threads[i];
    builtins.thread = thread.index;
    if (thread.state == State::kAtWarpOp) Fail("deadlock: a lane in the mask never arrives");
    if (thread.state != state || thread.barrier_line != machine.threads[0].barrier_line) {
      Fail("divergent __syncthreads");
    }
    thread.state = State::kRunnable;
  }
  return state == State::kAtBarrier;
}

void RunBlock() {
  const int warps = (machine.thread_count + kWarpSize - 1) / kWarpSize;
  Release(&machine.block_start);
  do {
    for (int i = 0; i < warps; ++i) RunWarp(InOrder(i, warps) * kWarpSize);
  } while (PassBarrier());
  Acquire(&machine.block_end);
}

}  // namespace

void Fail(const char* message) {
  const uint3 b = builtins.block, t = builtins.thread;
  std::fprintf(stderr, "emulator: %s; last block (%u,%u,%u), thread (%u,%u,%u)\n", message, b.x,
               b.y, b.z, t.x, t.y, t.z);
  std::abort();
}

bool Reversed() {
  static const bool reversed = std::getenv("EMU_REVERSE") != nullptr;
  return reversed;
}

void RunGrid(dim3 grid, dim3 block, size_t shared_bytes, const std::function<void()>& kernel) {
  builtins.grid_size = grid;
  builtins.block_size = block;
  machine.kernel = &kernel;
  machine.thread_count = block.x * block.y * block.z;
  if (__tsan_get_current_fiber) machine.scheduler.tsan = __tsan_get_current_fiber();
  for (int i = 0; i < machine.thread_count; ++i) {
    Thread& thread = machine.threads[i];
    if (thread.stack == nullptr) CreateStack(thread);
    thread.index = Unflatten(i, block);
    thread.state = State::kRunnable;
    thread.barrier_line = thread.barriers_passed = thread.syncwarps_passed = 0;
  }
  machine.shared = std::malloc(shared_bytes);  // Exact size, so AddressSanitizer sees overruns.
  const int64_t blocks = int64_t{grid.x} * grid.y * grid.z;
  for (int64_t i = 0; i < blocks; ++i) {
    builtins.block = Unflatten(InOrder(i, blocks), grid);
    std::memset(machine.shared, kPoison, shared_bytes);
    RunBlock();
  }
  std::free(machine.shared);
}

void* DynamicShared() { return machine.shared; }

int Lane() { return machine.running % kWarpSize; }

void SyncThreads(int line) {
  void* edge = &machine.barrier[Self().barriers_passed++ % 2];
  Self().barrier_line = line;
  Release(edge);
  Suspend(State::kAtBarrier);
  Acquire(edge);
}

void SyncWarp(unsigned mask) {
  void* edge = &machine.syncwarp[machine.running / kWarpSize][Self().syncwarps_passed++ % 2];
  Release(edge);
  Exchange(mask, {});
  Acquire(edge);
}

// Like the real shuffles, this orders no memory.
const WarpValues& Exchange(unsigned mask, const Registers& mine) {
  if (!(mask >> Lane() & 1)) Fail("calling lane is not in the mask");
  Self().mask = mask;
  Self().sent = mine;
  Suspend(State::kAtWarpOp);
  return machine.exchanged;
}

void Mma(MmaOperand operand, float (&d)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
  Registers mine{};
  std::memcpy(&mine[0], a, sizeof a);
  std::memcpy(&mine[sizeof a], b, sizeof b);
  const WarpValues& all = Exchange(~0u, mine);
  if (all.present != ~0u) Fail("mma needs all 32 lanes");
  // The elements in a word of row (of A) or column (of B) `group`, from register `reg` of the lane
  // that holds it.
  const auto elements = [&](int group, int word, size_t reg) -> std::array<float, 2> {
    uint32_t bits = 0;
    std::memcpy(&bits, &all.lanes[4 * group + word % 4][sizeof bits * reg], sizeof bits);
    if (operand == MmaOperand::kTf32) return {std::bit_cast<float>(bits & kTf32Bits), 0};
    if (operand == MmaOperand::kBFloat16)
      return {std::bit_cast<float>(bits << 16), std::bit_cast<float>(bits >> 16 << 16)};
    const auto [low, high] = std::bit_cast<std::array<__half_raw, 2>>(bits);
    return {__half2float(low), __half2float(high)};
  };
  for (int i = 0; i < 4; ++i) {
    const int column = 2 * (Lane() % 4) + i % 2;
    for (int word = 0; word < 8; ++word) {
      const auto left = elements(Lane() / 4, word, i / 2 + 2 * (word / 4)),
                 right = elements(column, word, 4 + word / 4);
      d[i] += left[0] * right[0];
      d[i] += left[1] * right[1];
    }
  }
}

}  // namespace emu
