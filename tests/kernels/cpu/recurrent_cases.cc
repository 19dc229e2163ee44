#include "tests/kernels/cpu/recurrent_cases.h"

#include <gmock/gmock.h>

#include <cmath>

#include "kernels/ir/recurrent_composite.h"
#include "kernels/ops/lib/recurrent.h"
#include "kernels/reference/backend.h"
#include "tests/kernels/cpu/random_cases.h"
#include "tests/support/status_testing.h"

namespace opserve::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using Cell = Recurrence::Cell;
using Direction = Recurrence::Direction;
using Kind = GateActivation::Kind;

const Backend& Reference() {
  static const Backend& backend = *reference::CreateBackend(UnmeteredHost()).release();
  return backend;
}

Recurrence Usual(Cell cell, Direction direction = Direction::kBidirectional) {
  Recurrence recurrence{.cell = cell, .direction = direction};
  for (auto& activations : recurrence.activations) {
    if (cell != Cell::kRnn) activations[0].kind = Kind::kSigmoid;
  }
  return recurrence;
}

// A layer on random values, to which a test adds optional inputs.
class Layer {
 public:
  static constexpr int64_t kFeatures = 3;

  Layer(const Recurrence& recurrence, DType dtype, int64_t steps, int64_t batch, int64_t units)
      : recurrence_(recurrence),
        dtype_(dtype),
        directions_(recurrence.directions()),
        columns_(recurrence.gates() * units),
        inputs_{Draw({steps, batch, kFeatures}), Draw({directions_, columns_, kFeatures}, 0.5),
                Draw({directions_, columns_, units}, 0.5 / std::sqrt(static_cast<double>(units)))} {
  }

  void SetX(const std::vector<double>& values) { inputs_.x = Feed(inputs_.x.type(), values); }
  void AddBias() { inputs_.bias = Draw({directions_, 2 * columns_}, 0.5); }
  void AddLengths(const std::vector<double>& lengths) {
    inputs_.lengths = Feed({DType::kInt32, {std::ssize(lengths)}}, lengths);
  }
  void AddStates() {
    const Dims shape = {directions_, inputs_.x.dim(1), inputs_.hidden_weights.dim(2)};
    inputs_.hidden = Draw(shape, 0.5);
    if (recurrence_.cell == Cell::kLstm) inputs_.cell = Draw(shape);
  }
  void AddPeepholes() { inputs_.peepholes = Draw({directions_, columns_ / 4 * 3}, 0.5); }
  void AddScales() {
    inputs_.scales = {Draw({directions_, columns_}), Draw({directions_, columns_})};
  }

  absl::StatusOr<GraphRun> Run(const Backend& backend) {
    return RunGraph(backend, graph_, ops::ValuesOf(ops::Recurrent(recurrence_, inputs_)));
  }

  // The layer's dtype must be that of its composite.
  absl::StatusOr<GraphRun> RunBody() {
    const Node node = graph_.graph()[ops::Recurrent(recurrence_, inputs_)[0].value()];
    const Values results = std::get<prim::Composite>(node.primitive).body(graph_, node.inputs);
    return RunGraph(Reference(), graph_, results);
  }

 private:
  ops::Expr Feed(const TensorType& type, const std::vector<double>& values) {
    return {graph_, graph_.Feed(TensorOf(type, values))};
  }

  ops::Expr Draw(const Dims& shape, double deviation = 1) {
    std::vector<double> values = RandomTensor({dtype_, shape}, graph_.inputs().size()).ToValues();
    for (double& value : values) value *= deviation;
    return Feed({dtype_, shape}, values);
  }

  TestGraph graph_;
  Recurrence recurrence_;
  DType dtype_;
  int64_t directions_, columns_;
  ops::RecurrentInputs inputs_;
};

void ExpectAlike(const absl::StatusOr<GraphRun>& got, const absl::StatusOr<GraphRun>& want) {
  ASSERT_OK(got);
  ASSERT_OK(want);
  ASSERT_EQ(got->outputs.size(), want->outputs.size());
  for (size_t i = 0; i < want->outputs.size(); ++i) {
    const Tensor& wanted = want->outputs[i];
    EXPECT_TRUE(TensorsMatch(got->outputs[i], wanted, ToleranceFor(wanted.dtype(), 16)))
        << "result " << i;
  }
}

Recurrence RandomRecurrence(RandomCases& random, Cell cell) {
  Recurrence recurrence = Usual(cell, static_cast<Direction>(random.Between(0, 2)));
  recurrence.couples_gates = cell == Cell::kLstm && random.OneIn(3);
  recurrence.linear_before_reset = cell == Cell::kGru && random.OneIn(2);
  if (random.OneIn(3)) recurrence.clip = 0.75;
  for (auto& activations : recurrence.activations) {
    for (GateActivation& activation : activations) {
      if (!random.OneIn(3)) continue;
      activation = {static_cast<Kind>(random.Between(0, fmt::underlying(Kind::kSoftplus))), 0.3,
                    0.6};
    }
  }
  return recurrence;
}

std::vector<double> RandomLengths(RandomCases& random, int64_t steps, int64_t batch) {
  std::vector<double> lengths(batch);
  for (double& length : lengths) length = static_cast<double>(random.Between(0, steps));
  return lengths;
}

}  // namespace

void CheckRecurrencesMatchTheBody(const Backend& backend, int count) {
  RandomCases random;
  for (int i = 0; i < count; ++i) {
    SCOPED_TRACE(fmt::format("case {}", i));
    const bool is_quantized = i % 4 == 3;
    const auto cell = is_quantized ? Cell::kLstm : static_cast<Cell>(i % 4);
    const DType dtype = is_quantized || !random.OneIn(3) ? DType::kFloat32 : DType::kFloat64;
    const int64_t steps = random.Between(1, 4), batch = random.Between(1, 4);
    // With few states, none is within rounding of the edge of a level.
    const int64_t units = random.Between(1, is_quantized ? 9 : 19);
    Layer layer(RandomRecurrence(random, cell), dtype, steps, batch, units);
    if (random.OneIn(2)) layer.AddBias();
    if (random.OneIn(2)) layer.AddLengths(RandomLengths(random, steps, batch));
    if (random.OneIn(2)) layer.AddStates();
    if (cell == Cell::kLstm && random.OneIn(2)) layer.AddPeepholes();
    if (is_quantized) layer.AddScales();
    const absl::StatusOr<GraphRun> got = layer.Run(backend);
    ExpectAlike(got, layer.RunBody());
  }
}

void CheckRecurrencesOfSize(const Backend& backend, int64_t batch, int64_t units,
                            std::string_view kernel) {
  constexpr int64_t kSteps = 3;
  Recurrence linear = Usual(Cell::kGru, Direction::kReverse);
  linear.linear_before_reset = true;
  const std::pair<Recurrence, DType> layers[] = {{Usual(Cell::kRnn), DType::kFloat16},
                                                 {Usual(Cell::kGru), DType::kFloat64},
                                                 {linear, DType::kFloat32},
                                                 {Usual(Cell::kLstm), DType::kFloat32}};
  RandomCases random;
  for (const auto& [recurrence, dtype] : layers) {
    SCOPED_TRACE(fmt::format("{} of {} sequences and {} units in {}",
                             composites::ToComposite(recurrence).name, batch, units, dtype));
    Layer layer(recurrence, dtype, kSteps, batch, units);
    layer.AddBias();
    layer.AddStates();
    if (batch > 3) layer.AddLengths(RandomLengths(random, kSteps, batch));
    const absl::StatusOr<GraphRun> got = layer.Run(backend);
    ASSERT_OK(got);
    if (recurrence.cell == Cell::kLstm) {
      EXPECT_THAT(got->kernels, Contains(HasSubstr(kernel)));
    }
    ExpectAlike(got, layer.Run(Reference()));
  }
}

void CheckSequencesAreApart(const Backend& backend) {
  constexpr int64_t kSteps = 2, kBatch = 3, kUnits = 5, kPerStep = 2 * kUnits;
  for (const Cell cell : {Cell::kRnn, Cell::kGru, Cell::kLstm}) {
    const auto outputs_with = [&](double odd) {
      Layer layer(Usual(cell), DType::kFloat32, kSteps, kBatch, kUnits);
      layer.AddLengths({2, 1, 2});
      layer.SetX({odd, 1, 2, 3, 2, 1, 0, 1, 0, odd, 1, 1, odd, odd, odd, 2, 0, 1});
      return layer.Run(backend).value().outputs[0].ToValues();
    };
    const std::vector<double> clean = outputs_with(1), got = outputs_with(NAN);
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(i / kPerStep % kBatch == 0 ? std::isnan(got[i]) : got[i] == clean[i]) << i;
    }
  }
}

void CheckBadLengthsFail(const Backend& backend) {
  for (const double length : {-1.0, 4.0, double{INT32_MAX}, double{INT32_MIN}}) {
    Layer layer(Usual(Cell::kLstm), DType::kFloat32, /*steps=*/3, /*batch=*/2, /*units=*/5);
    layer.AddLengths({3, length});
    EXPECT_THAT(layer.Run(backend), FailsWith(Reason::kIndexOutOfRange,
                                              fmt::format("from 0 to 3, got {:.0f}", length)));
  }
}

}  // namespace opserve::testing
