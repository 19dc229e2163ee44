#include "kernels/diagnosis/recurrent_bound.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/diagnosis/error_bound.h"
#include "kernels/diagnosis/rounding.h"
#include "kernels/ir/recurrent_composite.h"

namespace opserve::diagnosis {
namespace {

using enum Recurrence::Input;
using Numbers = std::vector<double>;

constexpr int kTrials = 3;
// Over the largest move in any trial.
constexpr double kMargin = 2;

// A track is one direction of one sequence, numbered as in a step's hidden states.
class Tracks {
 public:
  explicit Tracks(const TensorType& outputs)
      : steps_(outputs.dim(0)),
        batch_(outputs.dim(1)),
        directions_(outputs.dim(2)),
        units_(outputs.dim(3)) {}

  int64_t count() const { return batch_ * directions_; }
  int64_t DirectionOf(int64_t track) const { return track % directions_; }

  // Of element `i` of a state [D,B,H], or else of the outputs.
  int64_t TrackOf(size_t i, bool is_state) const {
    const int64_t row = static_cast<int64_t>(i) / units_;
    return is_state ? row % batch_ * directions_ + row / batch_ : row % count();
  }

  // Raises each track's entry of `peaks` to its largest finite magnitude in `tensor`.
  void RaiseToPeaks(const Tensor& tensor, Numbers& peaks) const {
    const Numbers values = tensor.ToValues();
    for (size_t i = 0; i < values.size(); ++i) {
      double& peak = peaks[TrackOf(i, tensor.type().rank() == 3)];
      if (std::isfinite(values[i])) peak = std::max(peak, std::abs(values[i]));
    }
  }

  // `moves` has an entry for each step of each track. An error may last into later steps.
  void CarryForward(const Recurrence& recurrence, Numbers& moves) const {
    for (int64_t track = 0; track < count(); ++track) {
      double largest = 0;
      for (int64_t step = 0; step < steps_; ++step) {
        const int64_t time = recurrence.IsReversed(DirectionOf(track)) ? steps_ - 1 - step : step;
        double& move = moves[time * count() + track];
        move = largest = std::max(largest, move);
      }
    }
  }

 private:
  int64_t steps_, batch_, directions_, units_;
};

// How far each gate's sum may be off, in the shape of the products. `peaks` are the hidden states'.
Numbers SumErrors(const Recurrence& recurrence, std::span<const Tensor> inputs,
                  const Tracks& tracks, const Numbers& peaks) {
  const Tensor& weights = inputs[kWeights];
  const int64_t columns = weights.type().dim(1), units = weights.type().dim(2);
  const DType dtype = weights.dtype();
  // An activation's own error is counted as one of its operand.
  const double relative =
      ApproximationError(dtype) + std::sqrt(static_cast<double>(units)) * UnitRoundoff(dtype);

  // For each column, the error that a hidden state of magnitude 1 brings.
  const Numbers values = weights.ToValues();
  Numbers of_state = recurrence.Has(kScales)
                         ? inputs[composites::PositionOf(kScales, recurrence)].ToValues()
                         : Numbers(values.size() / units, 1);
  for (size_t column = 0; column < of_state.size(); ++column) {
    double magnitudes = 0, squares = 0;
    for (const double weight : std::span(values).subspan(column * units, units)) {
      magnitudes += std::abs(weight);
      squares += weight * weight;
    }
    // The least error may move a state to the next of its levels.
    const double of_levels =
        recurrence.Has(kScales) ? std::sqrt(squares) / StateQuantizer<double>::kLevels : 0;
    of_state[column] = std::abs(of_state[column]) * (relative * magnitudes + of_levels);
  }

  Numbers errors = inputs[kProducts].ToValues();
  for (int64_t i = 0; i < std::ssize(errors); ++i) {
    const int64_t track = i / columns % tracks.count();
    errors[i] = relative * std::abs(errors[i]) +
                of_state[tracks.DirectionOf(track) * columns + i % columns] * peaks[track];
  }
  return errors;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> RecurrentErrorBounds(const prim::Composite& composite,
                                                         std::span<const Tensor> inputs,
                                                         std::span<const Tensor> wanted,
                                                         const Oracle& oracle) {
  const Recurrence recurrence =
      composites::RecurrenceOf(composite).value();  // NOLINT(*-optional-access)
  const TensorType& outputs = wanted[0].type();
  const Tracks tracks(outputs);
  const int64_t units = outputs.dim(3);
  Numbers peaks(tracks.count());
  tracks.RaiseToPeaks(wanted[0], peaks);
  if (recurrence.Has(kHidden)) tracks.RaiseToPeaks(inputs[kHidden], peaks);
  const Numbers errors = SumErrors(recurrence, inputs, tracks, peaks);

  Types types;
  std::vector<Numbers> moves;  // For each result, the largest among each row's units.
  for (const Tensor& want : wanted) {
    types.push_back(want.type());
    moves.emplace_back(want.type().element_count() / units);
  }
  std::vector<Tensor> nudged(inputs.begin(), inputs.end());
  std::mt19937 random;  // NOLINT(cert-msc*): a comparison is repeatable.
  for (int trial = 0; trial < kTrials; ++trial) {
    Numbers products = inputs[kProducts].ToValues();
    for (size_t i = 0; i < products.size(); ++i) {
      if (std::isfinite(errors[i])) products[i] += random() % 2 == 0 ? errors[i] : -errors[i];
    }
    ASSIGN_OR_RETURN(nudged[kProducts],
                     Tensor::FromValues(inputs[kProducts].type(), products, oracle.host()));
    const Graph graph = oracle.GraphOf(composite, nudged, types);
    ASSIGN_OR_RETURN(const std::vector<Tensor> moved, oracle.Evaluate(graph, graph.outputs));
    for (size_t result = 0; result < wanted.size(); ++result) {
      const Numbers from = wanted[result].ToValues(), to = moved[result].ToValues();
      for (size_t i = 0; i < from.size(); ++i) {
        double& move = moves[result][i / units];
        move = std::max(move, Gap(from[i], to[i]));
      }
    }
  }
  tracks.CarryForward(recurrence, moves[0]);

  // Where a gate is saturated its sum has no effect, but its own rounding adds up over the steps.
  const double drift = ApproximationError(outputs.dtype) +
                       static_cast<double>(outputs.dim(0)) * UnitRoundoff(outputs.dtype);
  if (wanted.size() > 2) tracks.RaiseToPeaks(wanted[2], peaks);
  std::vector<Tensor> bounds;
  for (size_t result = 0; result < wanted.size(); ++result) {
    ASSIGN_OR_RETURN(Tensor bound, ZeroBound(wanted[result].shape(), oracle));
    for (size_t i = 0; double& each : bound.elements<double>()) {
      each = kMargin * moves[result][i / units] + drift * peaks[tracks.TrackOf(i, result > 0)];
      ++i;
    }
    bounds.push_back(std::move(bound));
  }
  return bounds;
}

}  // namespace opserve::diagnosis
