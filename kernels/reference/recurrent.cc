// The recurrent composites. A step is computed in float64, and rounds only the states.

#include "kernels/backend/recurrent.h"

#include "kernels/reference/kernels.h"

namespace opserve::reference {
namespace {

using Cell = Recurrence::Cell;

// One direction. The last states are the present ones throughout.
template <typename T>
class Sequences {
 public:
  Sequences(const RecurrentProblem& problem, const KernelArgs& args, int64_t direction)
      : problem_(problem),
        recurrence_(problem.recurrence),
        operands_(RecurrentOperandsOf<T>(recurrence_, args)),
        direction_(direction),
        units_(problem.units),
        factors_(reinterpret_cast<double*>(args.scratch)),
        sums_(factors_ + units_) {}

  void Run() const {
    for (int64_t i = StateOf(0); i < StateOf(problem_.batch); ++i) {
      operands_.last_hidden[i] = At(operands_.first_hidden, i);
      if (recurrence_.cell == Cell::kLstm) operands_.last_cell[i] = At(operands_.first_cell, i);
    }
    for (int64_t step = 0; step < problem_.steps; ++step) {
      const std::optional<StateQuantizer<T>> quantizer = QuantizerAt(step);
      for (int64_t row = 0; row < problem_.batch; ++row) {
        if (!Yield()) return;
        const int64_t length = LengthOf(row);
        const bool is_active = step < length;
        const int64_t time =
            is_active && recurrence_.IsReversed(direction_) ? length - 1 - step : step;
        const int64_t place = (time * problem_.batch + row) * problem_.directions + direction_;
        if (is_active) Step(row, operands_.products + place * problem_.gates * units_, quantizer);
        for (int64_t unit = 0; unit < units_; ++unit) {
          operands_.outputs[place * units_ + unit] =
              is_active ? operands_.last_hidden[StateOf(row) + unit] : 0;
        }
      }
    }
  }

 private:
  static T At(const T* optional, int64_t index) { return optional ? optional[index] : 0; }

  int64_t StateOf(int64_t row) const { return (direction_ * problem_.batch + row) * units_; }
  int64_t LengthOf(int64_t row) const {
    return operands_.lengths ? operands_.lengths[row] : problem_.steps;
  }

  std::optional<StateQuantizer<T>> QuantizerAt(int64_t step) const {
    if (operands_.scales == nullptr) return std::nullopt;
    StateRange<T> range;
    for (int64_t row = 0; row < problem_.batch; ++row) {
      for (int64_t i = StateOf(row); step <= LengthOf(row) && i < StateOf(row + 1); ++i) {
        range.Include(operands_.last_hidden[i]);
      }
    }
    return StateQuantizer<T>(range);
  }

  // The sums of the gates from `first_gate` on become their weights times the factors.
  void Multiply(int64_t first_gate) const {
    const int64_t columns = problem_.gates * units_;
    for (int64_t column = first_gate * units_; column < columns; ++column) {
      const T* weights = operands_.weights + (direction_ * columns + column) * units_;
      sums_[column] = 0;
      for (int64_t k = 0; k < units_; ++k) sums_[column] += weights[k] * factors_[k];
    }
  }

  double Gate(int activation, double x) const {
    return recurrence_.activations[direction_][activation](
        std::clamp(x, -recurrence_.clip, recurrence_.clip));
  }

  void Step(int64_t row, const T* x, const std::optional<StateQuantizer<T>>& quantizer) const {
    T* const h = operands_.last_hidden + StateOf(row);
    for (int64_t k = 0; k < units_; ++k) factors_[k] = quantizer ? (*quantizer)(h[k]) : h[k];
    Multiply(0);
    const int64_t columns = problem_.gates * units_;
    for (int64_t column = 0; quantizer && column < columns; ++column) {
      sums_[column] *= quantizer->scale * operands_.scales[direction_ * columns + column];
    }
    if (recurrence_.cell == Cell::kLstm) return StepLstm(x, h, operands_.last_cell + StateOf(row));
    if (recurrence_.cell == Cell::kGru) return StepGru(x, h);
    for (int64_t unit = 0; unit < units_; ++unit) h[unit] = Gate(0, x[unit] + sums_[unit]);
  }

  void StepGru(const T* x, T* h) const {
    const auto gate = [&](int64_t column) { return Gate(0, x[column] + sums_[column]); };
    if (!recurrence_.linear_before_reset) {
      for (int64_t k = 0; k < units_; ++k) factors_[k] *= gate(units_ + k);
      Multiply(2);
    }
    for (int64_t unit = 0; unit < units_; ++unit) {
      double recalled = sums_[2 * units_ + unit];
      if (recurrence_.linear_before_reset) {
        recalled += At(operands_.reset_bias, direction_ * units_ + unit);
        recalled *= gate(units_ + unit);
      }
      const double update = gate(unit);
      h[unit] = (1 - update) * Gate(1, x[2 * units_ + unit] + recalled) + update * h[unit];
    }
  }

  void StepLstm(const T* x, T* h, T* c) const {
    for (int64_t unit = 0; unit < units_; ++unit) {
      const auto gate = [&](int64_t index) {
        const int64_t column = index * units_ + unit;
        double sum = x[column] + sums_[column];
        if (operands_.peepholes != nullptr && index < 3) {
          sum += double{operands_.peepholes[direction_ * 3 * units_ + column]} * c[unit];
        }
        return Gate(index < 3 ? 0 : 1, sum);
      };
      const double input = gate(0), forget = recurrence_.couples_gates ? 1 - input : gate(2);
      c[unit] = forget * c[unit] + input * gate(3);
      h[unit] = gate(1) * recurrence_.activations[direction_][2](double{c[unit]});
    }
  }

  const RecurrentProblem& problem_;
  const Recurrence& recurrence_;
  const RecurrentOperands<T> operands_;
  const int64_t direction_, units_;
  double *const factors_, *const sums_;  // Of one sequence.
};

template <typename T>
std::unique_ptr<Kernel> PrepareIn(const KernelRequest& request) {
  const RecurrentProblem problem = RecurrentProblemOf(request);
  KernelSpec spec = KernelSpec::RowMajor("loops", request);
  spec.scratch_bytes = (1 + problem.gates) * problem.units * int64_t{sizeof(double)};
  return MakeKernel(std::move(spec), [problem](const KernelArgs& args, Stream&) -> absl::Status {
    RETURN_IF_ERROR(
        CheckSequenceLengths(problem, RecurrentOperandsOf<T>(problem.recurrence, args).lengths));
    for (int64_t direction = 0; direction < problem.directions; ++direction) {
      Sequences<T>(problem, args, direction).Run();
    }
    return absl::OkStatus();
  });
}

}  // namespace

std::unique_ptr<Kernel> PrepareRecurrent(const KernelRequest& request) {
  return request.output.dtype == DType::kFloat32 ? PrepareIn<float>(request)
                                                 : PrepareIn<double>(request);
}

}  // namespace opserve::reference
