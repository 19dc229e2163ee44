// A block takes one sequence of one direction through all its steps, so that it never waits for
// another block. If the states are quantised, it takes the whole batch, whose range it needs. The
// last states are the present ones throughout.
#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/recurrent/kernels.h"

namespace opserve::cuda {
namespace {

using Cell = Recurrence::Cell;

constexpr int kMaxThreads = 512;

// One block's sequences. Its methods are called by all its threads.
template <typename T>
class Sequences {
 public:
  __device__ __forceinline__ Sequences(const RecurrentArgs<T>& args, uint32_t rows)
      : args_(args),
        recurrence_(args.problem.recurrence),
        in_(args.operands),
        steps_(args.problem.steps),
        units_(args.problem.units),
        columns_(args.problem.gates * args.problem.units),
        rows_(rows),
        first_row_(blockIdx.x * rows),
        first_state_(blockIdx.y * static_cast<uint32_t>(args.problem.batch) + first_row_) {}

  __device__ __forceinline__ void Run() {
    ForEach(units_, [&](uint32_t row, uint32_t unit) { Start(row, unit); });
    __syncthreads();
    const bool has_two_passes = recurrence_.cell == Cell::kGru && !recurrence_.linear_before_reset;
    for (step_ = 0; step_ < steps_; ++step_) {
      if (in_.scales != nullptr) Quantize();
      Multiply(in_.scales != nullptr ? args_.factors : in_.last_hidden, 0,
               has_two_passes ? 2 * units_ : columns_);
      if (has_two_passes) {
        ForEach(units_, [&](uint32_t row, uint32_t unit) {
          if (!IsActive(row)) return;
          const uint32_t state = StateOf(row, unit);
          args_.factors[state] = Gate(0, Total(row, 1, unit)) * in_.last_hidden[state];
        });
        __syncthreads();
        Multiply(args_.factors, 2 * units_, units_);
      }
      ForEach(units_, [&](uint32_t row, uint32_t unit) {
        const T hidden = IsActive(row) ? Update(row, unit) : 0;
        if (IsActive(row)) in_.last_hidden[StateOf(row, unit)] = hidden;
        in_.outputs[PlaceOf(row) * units_ + unit] = hidden;
      });
      __syncthreads();
    }
  }

 private:
  template <typename Visit>
  __device__ __forceinline__ void ForEach(uint32_t count, const Visit& visit) const {
    for (uint32_t row = 0; row < rows_; ++row) {
      for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) visit(row, i);
    }
  }

  __device__ __forceinline__ uint32_t StateOf(uint32_t row, uint32_t unit) const {
    return (first_state_ + row) * units_ + unit;
  }

  // A bad one counts as 0.
  __device__ __forceinline__ uint32_t LengthOf(uint32_t row) const {
    if (in_.lengths == nullptr) return steps_;
    const auto length = static_cast<uint32_t>(in_.lengths[first_row_ + row]);
    return length <= steps_ ? length : 0;
  }

  __device__ __forceinline__ bool IsActive(uint32_t row) const { return step_ < LengthOf(row); }

  // Of the present step, among the rows of the products and of the outputs.
  __device__ __forceinline__ uint32_t PlaceOf(uint32_t row) const {
    const bool is_reversed = recurrence_.IsReversed(blockIdx.y) && IsActive(row);
    const uint32_t time = is_reversed ? LengthOf(row) - 1 - step_ : step_;
    return (time * static_cast<uint32_t>(args_.problem.batch) + first_row_ + row) * gridDim.y +
           blockIdx.y;
  }

  __device__ __forceinline__ void Start(uint32_t row, uint32_t unit) const {
    const uint32_t state = StateOf(row, unit);
    in_.last_hidden[state] = in_.first_hidden != nullptr ? in_.first_hidden[state] : 0;
    if (in_.last_cell != nullptr) {
      in_.last_cell[state] = in_.first_cell != nullptr ? in_.first_cell[state] : 0;
    }
    if (in_.lengths == nullptr || unit > 0) return;
    const int32_t length = in_.lengths[first_row_ + row];
    if (static_cast<uint32_t>(length) > steps_) *args_.bad_length = {length, steps_, true};
  }

  // The factors become the levels of the hidden states.
  __device__ __forceinline__ void Quantize() {
    StateRange<T> range;
    ForEach(units_, [&](uint32_t row, uint32_t unit) {
      if (step_ <= LengthOf(row)) range.Include(in_.last_hidden[StateOf(row, unit)]);
    });
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      range.Include(__shfl_xor_sync(kWholeWarp, range.low, distance));
      range.Include(__shfl_xor_sync(kWholeWarp, range.high, distance));
    }
    T* const ends = DynamicShared<T>();  // Of each warp's range.
    if (threadIdx.x % kWarpSize == 0) {
      ends[threadIdx.x / kWarpSize * 2] = range.low;
      ends[threadIdx.x / kWarpSize * 2 + 1] = range.high;
    }
    __syncthreads();
    for (uint32_t i = 0; i < blockDim.x / kWarpSize * 2; ++i) range.Include(ends[i]);

    const StateQuantizer<T> quantizer(range);
    state_scale_ = quantizer.scale;
    ForEach(units_, [&](uint32_t row, uint32_t unit) {
      args_.factors[StateOf(row, unit)] = quantizer(in_.last_hidden[StateOf(row, unit)]);
    });
    __syncthreads();
  }

  // `count` columns of the sums become the products of their weights and `states`.
  __device__ __forceinline__ void Multiply(const T* states, uint32_t first, uint32_t count) const {
    ForEach(count, [&](uint32_t row, uint32_t i) {
      if (!IsActive(row)) return;
      const T* const state = states + StateOf(row, 0);
      const T* const weights = in_.weights + (blockIdx.y * units_ * columns_ + first + i);
      T sum = 0;
#pragma unroll 8
      for (uint32_t k = 0; k < units_; ++k) sum += state[k] * __ldg(weights + k * columns_);
      if (in_.scales != nullptr)
        sum *= state_scale_ * in_.scales[blockIdx.y * columns_ + first + i];
      args_.sums[(first_state_ + row) * columns_ + first + i] = sum;
    });
    __syncthreads();
  }

  __device__ __forceinline__ T Sum(uint32_t row, uint32_t gate, uint32_t unit) const {
    return args_.sums[(first_state_ + row) * columns_ + gate * units_ + unit];
  }
  __device__ __forceinline__ T Product(uint32_t row, uint32_t gate, uint32_t unit) const {
    return in_.products[PlaceOf(row) * columns_ + gate * units_ + unit];
  }
  __device__ __forceinline__ T Total(uint32_t row, uint32_t gate, uint32_t unit) const {
    return Product(row, gate, unit) + Sum(row, gate, unit);
  }

  __device__ __forceinline__ T Activate(int activation, T x) const {
    const GateActivation function = blockIdx.y == 0 ? recurrence_.activations[0][activation]
                                                    : recurrence_.activations[1][activation];
    return function(x);
  }
  __device__ __forceinline__ T Gate(int activation, T x) const {
    const auto clip = static_cast<T>(recurrence_.clip);
    return Activate(activation, GateActivation::Clamped(x, -clip, clip));
  }

  // Gives the next hidden state.
  __device__ __forceinline__ T Update(uint32_t row, uint32_t unit) const {
    const uint32_t state = StateOf(row, unit);
    const auto gate = [&](uint32_t index) {
      T total = Total(row, index, unit);
      if (in_.peepholes != nullptr) {
        total += in_.peepholes[(blockIdx.y * 3 + index) * units_ + unit] * in_.last_cell[state];
      }
      return Gate(0, total);
    };
    const T first = gate(0);
    if (recurrence_.cell == Cell::kRnn) return first;
    if (recurrence_.cell == Cell::kGru) {
      T recalled = Sum(row, 2, unit);
      if (in_.reset_bias != nullptr) recalled += in_.reset_bias[blockIdx.y * units_ + unit];
      if (recurrence_.linear_before_reset) recalled *= gate(1);
      return (1 - first) * Gate(1, Product(row, 2, unit) + recalled) +
             first * in_.last_hidden[state];
    }
    const T forget = recurrence_.couples_gates ? 1 - first : gate(2);
    const T cell = forget * in_.last_cell[state] + first * Gate(1, Total(row, 3, unit));
    in_.last_cell[state] = cell;
    return gate(1) * Activate(2, cell);
  }

  const RecurrentArgs<T>& args_;
  const Recurrence& recurrence_;
  const RecurrentOperands<T>& in_;
  const uint32_t steps_, units_, columns_, rows_, first_row_, first_state_;
  uint32_t step_ = 0;
  T state_scale_ = 1;
};

template <typename T>
__global__ void __launch_bounds__(kMaxThreads)
    RecurrentKernel(const RecurrentArgs<T> args, uint32_t rows_per_block) {
  Sequences<T>(args, rows_per_block).Run();
}

}  // namespace

template <typename T>
cudaError_t LaunchRecurrent(const RecurrentArgs<T>& args, cudaStream_t stream) {
  const RecurrentProblem& problem = args.problem;
  const int64_t rows_per_block = args.operands.scales != nullptr ? problem.batch : 1;
  const int64_t warps = std::min<int64_t>(BlocksFor(problem.gates * problem.units, kWarpSize),
                                          kMaxThreads / kWarpSize);
  return Launch(RecurrentKernel<T>,
                {.grid = {problem.batch / rows_per_block, problem.directions},
                 .block = {warps * kWarpSize},
                 .shared_bytes = static_cast<size_t>(2 * warps) * sizeof(T),
                 .stream = stream},
                args, static_cast<uint32_t>(rows_per_block));
}

template cudaError_t LaunchRecurrent(const RecurrentArgs<float>&, cudaStream_t);
template cudaError_t LaunchRecurrent(const RecurrentArgs<double>&, cudaStream_t);

}  // namespace opserve::cuda
