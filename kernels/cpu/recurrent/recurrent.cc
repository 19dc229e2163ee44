// A step is done in blocks: a band of sequences by a chunk of units, whose sums are still in cache
// when their gates read them.
//
// Sequences and directions are independent, so a thread usually takes some through all their steps.
// Where they are too few for the threads and a step is long, the threads share each step's blocks.
#include "kernels/cpu/recurrent/recurrent.h"

#include <algorithm>
#include <array>

#include "kernels/backend/recurrent.h"
#include "kernels/backend/yield_point.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent/recurrent.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/recurrent/gates-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE::recurrent {
namespace {

using Cell = Recurrence::Cell;

constexpr int64_t kGroupsPerChunk = 4, kMaxBandRows = 4 * kMaxTileRows;
constexpr int64_t kMaxTaskRows = 2 * kMaxBandRows;
constexpr double kMinSharedStepNanoseconds = 20'000, kYieldNanoseconds = 50'000;

struct Range {
  int64_t first, count;

  int64_t end() const { return first + count; }
  // Part number `index`, where parts have `size` elements.
  Range Part(int64_t index, int64_t size) const {
    return {first + index * size, std::min(size, count - index * size)};
  }
};

// How a problem is cut up, and where its parts lie.
template <typename T>
struct Blocking : RecurrentProblem {
  static constexpr int64_t kWidth = kPanelWidth<T>, kChunkUnits = kGroupsPerChunk * kWidth;

  // Arrays of states in the scratch, each [direction][sequence][pitch].
  enum Plane : uint8_t { kEvenHidden, kOddHidden, kCell, kFactors, kPlaneCount };

  Blocking(const RecurrentProblem& problem, int thread_count)
      : RecurrentProblem(problem),
        passes(recurrence.cell == Cell::kGru && !recurrence.linear_before_reset ? 2 : 1),
        groups(CeilDiv(units, kWidth)),
        chunks(CeilDiv(units, kChunkUnits)),
        pitch((groups | 1) * kWidth) {
    // A quantised state's range is that of the whole batch.
    const bool is_divisible = !recurrence.Has(Recurrence::kScales);
    const int64_t full_tiles = is_divisible ? CeilDiv(batch, kMaxTileRows) : 1;
    shares_steps = directions * full_tiles < thread_count && chunks > 1 &&
                   StepCost(batch) * static_cast<double>(directions) >= kMinSharedStepNanoseconds;
    const int64_t per_direction = CeilDiv(thread_count, directions);
    const int64_t tasks = RoundUp(CeilDiv(batch, kMaxTaskRows), per_direction);
    task_rows = is_divisible && !shares_steps ? CeilDiv(batch, tasks) : batch;
    band_rows = CeilDiv(task_rows, CeilDiv(task_rows, kMaxBandRows));
  }

  // In nanoseconds, for one direction. With few rows, the time is bound by loading the weights.
  double StepCost(int64_t rows) const {
    const auto vectors = static_cast<double>(2 * groups * gates);
    return vectors * (0.17 * static_cast<double>(units * std::max<int64_t>(rows, 3)) +
                      5 * static_cast<double>(rows));
  }

  Range GatesOf(int pass) const {
    return passes == 1 ? Range{0, gates} : pass == 0 ? Range{0, 2} : Range{2, 1};
  }

  // The packed weights are [direction][pass][group][gate of the pass] panels.
  int64_t PanelOffset(int64_t direction, Range of_pass, int64_t group) const {
    return ((direction * gates + of_pass.first) * groups + group * of_pass.count) * units * kWidth;
  }

  // Calls `visit(offset in the row-major weights, offset in the packed ones)` for each weight.
  void ForEachWeight(const auto& visit) const {
    for (int64_t row = 0; row < directions * gates * units; ++row) {
      const int64_t unit = row % units, gate = row / units % gates;
      const Range of_pass = GatesOf(gate < 2 ? 0 : 1);
      const int64_t packed = PanelOffset(row / units / gates, of_pass, unit / kWidth) +
                             (gate - of_pass.first) * units * kWidth + unit % kWidth;
      for (int64_t k = 0; k < units; ++k) visit(row * units + k, packed + k * kWidth);
    }
  }

  Packing WeightPacking() const {
    const int64_t size = directions * gates * groups * units * kWidth;
    const auto pack = [*this, size](const std::byte* source, std::byte* packed, Stream&) {
      const auto* from = reinterpret_cast<const T*>(source);
      auto* to = reinterpret_cast<T*>(packed);
      std::fill_n(to, size, 0);
      ForEachWeight([&](int64_t plain, int64_t in_panel) { to[in_panel] = from[plain]; });
      return absl::OkStatus();
    };
    const auto unpack = [*this](const std::byte* packed, std::byte* source, Stream&) {
      const auto* from = reinterpret_cast<const T*>(packed);
      auto* to = reinterpret_cast<T*>(source);
      ForEachWeight([&](int64_t plain, int64_t in_panel) { to[plain] = from[in_panel]; });
      return absl::OkStatus();
    };
    return {.format = fmt::format("recurrent panels of {}{}", kWidth,
                                  passes > 1 ? ", for two passes" : ""),
            .bytes = size * int64_t{sizeof(T)},
            .pack = pack,
            .unpack = unpack};
  }

  int64_t StateOffset(int plane, int64_t direction, int64_t row) const {
    return ((plane * directions + direction) * batch + row) * pitch;
  }
  // Each worker's sums follow the states.
  int64_t SumsOffset(int worker) const {
    return StateOffset(kPlaneCount, 0, 0) + worker * band_rows * kSumsPitch<T>;
  }

  int passes;
  int64_t groups, chunks;
  int64_t pitch;  // An odd number of panels' widths, so that rows spread over a cache's sets.
  bool shares_steps;
  int64_t task_rows, band_rows;
};

// Some sequences of one direction, in one run.
template <typename T>
class Sequences {
 public:
  Sequences(const Blocking<T>& blocking, const RecurrentOperands<T>& operands, T* scratch,
            int64_t direction, Range rows)
      : b_(blocking), operands_(operands), scratch_(scratch), direction_(direction), rows_(rows) {}

  int64_t blocks() const { return CeilDiv(rows_.count, b_.band_rows) * b_.chunks; }

  // Gives the longest length.
  int64_t Start() const {
    int64_t longest = 0;
    for (int64_t row = rows_.first; row < rows_.end(); ++row) {
      for (const auto& [plane, given] : {std::pair(Plane::kEvenHidden, operands_.first_hidden),
                                         std::pair(Plane::kCell, operands_.first_cell)}) {
        std::fill_n(State(plane, row), b_.pitch, 0);
        if (given != nullptr) std::copy_n(given + GivenOffset(row), b_.units, State(plane, row));
      }
      // The product reads the rows of sequences that have ended, too.
      std::fill_n(State(Plane::kOddHidden, row), b_.pitch, 0);
      std::fill_n(State(Plane::kFactors, row), b_.pitch, 0);
      for (int64_t time = LengthOf(row); time < b_.steps; ++time) {
        std::fill_n(operands_.outputs + PlaceOf(time, row) * b_.units, b_.units, 0);
      }
      longest = std::max(longest, LengthOf(row));
    }
    return longest;
  }

  void BeginStep(int64_t step) {
    step_ = step;
    if (operands_.scales != nullptr) Quantize();
  }

  void RunBlock(int pass, int64_t block, int worker) const {
    // Going back and forth finds the weights that were read last still in cache.
    if (step_ % 2 == 1) block = blocks() - 1 - block;
    const int64_t bands = blocks() / b_.chunks;
    Range band = rows_.Part(block % bands, b_.band_rows);
    while (band.count > 0 && !IsActive(band.end() - 1)) --band.count;
    while (band.count > 0 && !IsActive(band.first)) band = {band.first + 1, band.count - 1};
    if (band.count == 0) return;

    const Range chunk = Range{0, b_.units}.Part(block / bands, Blocking<T>::kChunkUnits);
    const Range gates = b_.GatesOf(pass);
    PrefetchProducts(band, chunk, gates);
    const bool reads_factors = pass == 1 || operands_.scales != nullptr;
    const StateProduct<T> product{
        .left = reads_factors ? State(Plane::kFactors, band.first) : Hidden(step_, band.first),
        .pitch = b_.pitch,
        .panels = operands_.weights + b_.PanelOffset(direction_, gates, chunk.first / kWidth),
        .depth = b_.units,
        .sums = scratch_ + b_.SumsOffset(worker)};
    Multiply(product, band.count, CeilDiv(chunk.count, kWidth) * gates.count);
    for (int64_t i = 0; i < band.count; ++i) {
      if (IsActive(band.first + i)) {
        Update(pass, band.first + i, chunk, product.sums + i * kSumsPitch<T>);
      }
    }
  }

  void Finish() const {
    for (int64_t row = rows_.first; row < rows_.end(); ++row) {
      std::copy_n(Hidden(LengthOf(row), row), b_.units, operands_.last_hidden + GivenOffset(row));
      if (operands_.last_cell == nullptr) continue;
      std::copy_n(State(Plane::kCell, row), b_.units, operands_.last_cell + GivenOffset(row));
    }
  }

 private:
  using Plane = Blocking<T>::Plane;
  static constexpr int64_t kWidth = kPanelWidth<T>;

  T* State(int plane, int64_t row) const {
    return scratch_ + b_.StateOffset(plane, direction_, row);
  }
  // Before `step`.
  T* Hidden(int64_t step, int64_t row) const { return State(static_cast<int>(step % 2), row); }
  int64_t GivenOffset(int64_t row) const { return (direction_ * b_.batch + row) * b_.units; }
  int64_t LengthOf(int64_t row) const {
    return operands_.lengths != nullptr ? operands_.lengths[row] : b_.steps;
  }
  bool IsActive(int64_t row) const { return step_ < LengthOf(row); }

  // Among the rows of the products and of the outputs.
  int64_t PlaceOf(int64_t time, int64_t row) const {
    return (time * b_.batch + row) * b_.directions + direction_;
  }
  int64_t PresentPlace(int64_t row) const {
    return PlaceOf(b_.recurrence.IsReversed(direction_) ? LengthOf(row) - 1 - step_ : step_, row);
  }

  void Quantize() {
    StateRange<T> range;
    for (int64_t row = rows_.first; row < rows_.end(); ++row) {
      if (step_ > LengthOf(row)) continue;
      for (const T value : std::span(Hidden(step_, row), b_.units)) range.Include(value);
    }
    const StateQuantizer<T> quantizer(range);
    state_scale_ = quantizer.scale;
    for (int64_t row = rows_.first; row < rows_.end(); ++row) {
      std::ranges::transform(std::span(Hidden(step_, row), b_.units), State(Plane::kFactors, row),
                             quantizer);
    }
  }

  // They arrive while the weights are multiplied.
  void PrefetchProducts(Range band, Range chunk, Range gates) const {
    for (int64_t row = band.first; row < band.end(); ++row) {
      for (int64_t gate = gates.first; IsActive(row) && gate < gates.end(); ++gate) {
        Prefetch<Blocking<T>::kChunkUnits * sizeof(T)>(
            operands_.products + (PresentPlace(row) * b_.gates + gate) * b_.units + chunk.first);
      }
    }
  }

  void Update(int pass, int64_t row, Range chunk, const T* sums) const {
    const auto own = [&](const T* operand, int64_t gates) {
      return operand != nullptr ? operand + direction_ * gates * b_.units + chunk.first : nullptr;
    };
    const int64_t place = PresentPlace(row);
    const Gates<T> gates{.recurrence = b_.recurrence,
                         .activations = b_.recurrence.activations[direction_],
                         .count = chunk.count,
                         .units = b_.units,
                         .sums = sums,
                         .products = operands_.products + place * b_.gates * b_.units + chunk.first,
                         .peepholes = own(operands_.peepholes, 3),
                         .reset_bias = own(operands_.reset_bias, 1),
                         .scales = own(operands_.scales, b_.gates),
                         .state_scale = state_scale_,
                         .hidden = Hidden(step_, row) + chunk.first,
                         .next_hidden = Hidden(step_ + 1, row) + chunk.first,
                         .factors = State(Plane::kFactors, row) + chunk.first,
                         .cell = State(Plane::kCell, row) + chunk.first};
    if (pass + 1 < b_.passes) return gates.GruReset();
    switch (b_.recurrence.cell) {
      case Cell::kRnn: gates.Rnn(); break;
      case Cell::kGru: pass == 0 ? gates.LinearBeforeResetGru() : gates.GruBlend(); break;
      case Cell::kLstm: gates.Lstm(); break;
    }
    std::copy_n(gates.next_hidden, chunk.count, operands_.outputs + place * b_.units + chunk.first);
  }

  const Blocking<T>& b_;
  const RecurrentOperands<T>& operands_;
  T* scratch_;
  int64_t direction_;
  Range rows_;
  int64_t step_ = 0;
  T state_scale_ = 1;
};

template <typename T>
void RunAlone(const Blocking<T>& b, Sequences<T> sequences, int worker) {
  const double block_cost = b.StepCost(b.band_rows) / static_cast<double>(b.chunks * b.passes);
  const auto blocks_per_yield = static_cast<int64_t>(kYieldNanoseconds / block_cost) + 1;
  const int64_t steps = sequences.Start(), blocks = sequences.blocks();
  for (int64_t step = 0, until_yield = blocks_per_yield; step < steps; ++step) {
    sequences.BeginStep(step);
    for (int pass = 0; pass < b.passes; ++pass) {
      for (int64_t block = 0; block < blocks; ++block) {
        sequences.RunBlock(pass, block, worker);
        if (--until_yield > 0) continue;
        if (!Yield()) return;
        until_yield = blocks_per_yield;
      }
    }
  }
  sequences.Finish();
}

template <typename T>
void RunInTasks(const Blocking<T>& b, const RecurrentOperands<T>& operands, T* scratch,
                ThreadPool& pool) {
  const int64_t per_direction = CeilDiv(b.batch, b.task_rows);
  pool.ParallelFor(b.directions * per_direction,
                   b.StepCost(b.task_rows) * static_cast<double>(b.steps),
                   [&](int64_t begin, int64_t end, int worker) {
                     for (int64_t task = begin; task < end; ++task) {
                       const Range rows = Range{0, b.batch}.Part(task % per_direction, b.task_rows);
                       RunAlone(b, {b, operands, scratch, task / per_direction, rows}, worker);
                     }
                   });
}

template <typename T>
void RunSharingSteps(const Blocking<T>& b, const RecurrentOperands<T>& operands, T* scratch,
                     ThreadPool& pool) {
  std::array both = {Sequences<T>(b, operands, scratch, 0, {0, b.batch}),
                     Sequences<T>(b, operands, scratch, 1, {0, b.batch})};
  const std::span directions(both.data(), b.directions);
  int64_t steps = 0;
  for (const Sequences<T>& sequences : directions) steps = sequences.Start();
  const int64_t blocks = both[0].blocks();
  const double block_cost = b.StepCost(b.batch) / static_cast<double>(blocks * b.passes);
  for (int64_t step = 0; step < steps; ++step) {
    if (!Yield()) return;
    for (Sequences<T>& sequences : directions) sequences.BeginStep(step);
    for (int pass = 0; pass < b.passes; ++pass) {
      pool.ParallelFor(b.directions * blocks, block_cost,
                       [&](int64_t begin, int64_t end, int worker) {
                         for (int64_t i = begin; i < end; ++i)
                           both[i / blocks].RunBlock(pass, i % blocks, worker);
                       });
    }
  }
  for (const Sequences<T>& sequences : directions) sequences.Finish();
}

template <typename T>
std::unique_ptr<Kernel> KernelIn(const KernelRequest& request, ThreadPool& pool) {
  const Blocking<T> blocking(RecurrentProblemOf(request), pool.thread_count());
  KernelSpec spec = KernelSpec::RowMajor(
      blocking.shares_steps ? "fused gates, by unit" : "fused gates, by sequence", request);
  spec.inputs[Recurrence::kWeights].packing = blocking.WeightPacking();
  spec.scratch_bytes = blocking.SumsOffset(pool.thread_count()) * int64_t{sizeof(T)};
  return MakeKernel(std::move(spec),
                    [blocking, &pool](const KernelArgs& args, Stream&) -> absl::Status {
                      const auto operands = RecurrentOperandsOf<T>(blocking.recurrence, args);
                      RETURN_IF_ERROR(CheckSequenceLengths(blocking, operands.lengths));
                      const auto run = blocking.shares_steps ? RunSharingSteps<T> : RunInTasks<T>;
                      run(blocking, operands, reinterpret_cast<T*>(args.scratch), pool);
                      return absl::OkStatus();
                    });
}

}  // namespace

std::unique_ptr<Kernel> MakeRecurrentKernel(const KernelRequest& request, ThreadPool& pool) {
  return request.output.dtype == DType::kFloat32 ? KernelIn<float>(request, pool)
                                                 : KernelIn<double>(request, pool);
}

}  // namespace opserve::cpu::HWY_NAMESPACE::recurrent

namespace opserve::cpu::HWY_NAMESPACE {
using recurrent::MakeRecurrentKernel;  // Where HWY_EXPORT looks for it.
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(MakeRecurrentKernel);

KernelOr PrepareRecurrent(const KernelRequest& request, ThreadPool& pool) {
  return HWY_DYNAMIC_DISPATCH(MakeRecurrentKernel)(request, pool);
}

}  // namespace opserve::cpu
#endif
