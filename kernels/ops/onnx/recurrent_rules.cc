#include "kernels/ops/onnx/recurrent_rules.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "kernels/ops/lib/checks.h"

namespace opserve::ops::onnx {
namespace {

using Cell = Recurrence::Cell;
using Kind = GateActivation::Kind;

struct NamedActivation {
  std::string_view name;
  Kind kind;
  std::optional<double> alpha, beta;  // The defaults of those that it takes.
};

constexpr NamedActivation kActivations[] = {
    {"Sigmoid", Kind::kSigmoid},
    {"Tanh", Kind::kTanh},
    {"Relu", Kind::kRelu},
    {"Affine", Kind::kAffine, 1, 0},
    {"LeakyRelu", Kind::kLeakyRelu, 0.01},
    {"ThresholdedRelu", Kind::kThresholdedRelu, 1},
    {"ScaledTanh", Kind::kScaledTanh, 1, 1},
    {"HardSigmoid", Kind::kHardSigmoid, 0.2, 0.5},
    {"Elu", Kind::kElu, 1},
    {"Softsign", Kind::kSoftsign},
    {"Softplus", Kind::kSoftplus},
};

// Clients that are typed by the schema can send only text.
struct ActivationNames {
  static OneOf Each() {
    OneOf each;
    for (const NamedActivation& known : kActivations) each.choices.push_back(known.name);
    return each;
  }

  AttrType Type() const {
    return OrAlso(Each().Type(), "several of those, in a list or with commas between them");
  }

  std::optional<std::vector<std::string>> Parse(const Attr& attr) const {
    Attr::List items;
    if (const auto* list = std::get_if<Attr::List>(&attr.value)) {
      items = *list;
    } else if (const auto* text = std::get_if<std::string>(&attr.value)) {
      for (const std::string_view name : absl::StrSplit(*text, ',')) {
        items.push_back({std::string(name)});
      }
    } else {
      return std::nullopt;
    }
    const OneOf each = Each();
    std::vector<std::string> names;
    for (const Attr& item : items) {
      std::optional<std::string> name = each.Parse(item);
      if (!name) return std::nullopt;
      names.push_back(*std::move(name));
    }
    return names;
  }
};

// Hands out a list of alphas or betas to the activations that take one.
class Coefficients {
 public:
  explicit Coefficients(const std::optional<std::vector<double>>& given) {
    if (given) rest_ = *given;
  }

  double Take(std::optional<double> by_default) {
    if (!by_default || rest_.empty()) return by_default.value_or(0);
    return std::exchange(rest_, rest_.subspan(1)).front();
  }

 private:
  std::span<const double> rest_;
};

}  // namespace

void RecurrentRules::Attrs(AttrVisitor& v) {
  const Cell cell = recurrence_.cell;
  v.Optional("activations", activations_, ActivationNames(),
             cell == Cell::kLstm
                 ? "Three for each direction: of the gates, of the new cell value and of the cell "
                   "state. By default Sigmoid, Tanh and Tanh."
             : cell == Cell::kGru ? "Two for each direction: of the gates and of the new value. By "
                                    "default Sigmoid and Tanh."
                                  : "One for each direction. By default Tanh.");
  v.Optional("activation_alpha", alphas_, Reals(),
             "Each activation that has an alpha takes the next, as long as they last.");
  v.Optional("activation_beta", betas_, Reals(), "Likewise.");
  v.Optional("clip", clip_, Real{.min = 0, .excludes_min = true},
             "Bounds the magnitude of each gate's sum, before its activation.");
  v.Optional("direction", direction_, OneOf{{"forward", "reverse", "bidirectional"}},
             "The order of the steps.");
  v.Optional("hidden_size", hidden_size_, Integer{0}, "If given, R must agree with it.");
  v.Optional("layout", is_batch_first_, Flag(),
             "Whether the batch is the first axis of X, of the states and of the outputs.");
  if (cell == Cell::kLstm) {
    v.Optional("input_forget", recurrence_.couples_gates, Flag(),
               "Whether the forget gate is 1 less the input gate.");
  } else if (cell == Cell::kGru) {
    v.Optional("linear_before_reset", recurrence_.linear_before_reset, Flag(),
               "Whether the reset gate scales the state's product and bias, and not the state.");
  }
}

int64_t RecurrentRules::activations_per_direction() const {
  return recurrence_.cell == Cell::kLstm ? 3 : recurrence_.cell == Cell::kGru ? 2 : 1;
}

absl::Status RecurrentRules::Check() const {
  if (!activations_ || activations_->empty()) return absl::OkStatus();
  const int64_t wanted = directions() * activations_per_direction();
  const int64_t count = std::ssize(*activations_);
  // ONNX's default for an RNN has two, whatever its direction.
  if (count == wanted || (recurrence_.cell == Cell::kRnn && count == 2)) return absl::OkStatus();
  return BadAttribute("activations", "must name {} when direction is {}, got {}", wanted,
                      direction_, count);
}

Recurrence RecurrentRules::Resolved() const {
  using enum Recurrence::Direction;
  Recurrence resolved = recurrence_;
  resolved.direction = directions() == 2         ? kBidirectional
                       : direction_ == "reverse" ? kReverse
                                                 : kForward;
  resolved.clip = clip_.value_or(resolved.clip);
  Coefficients alphas(alphas_), betas(betas_);
  const int64_t each = activations_per_direction();
  for (int64_t i = 0; i < directions() * each; ++i) {
    std::string_view name = each > 1 && i % each == 0 ? "Sigmoid" : "Tanh";
    if (activations_ && !activations_->empty()) name = (*activations_)[i];
    const NamedActivation& named = *std::ranges::find(kActivations, name, &NamedActivation::name);
    resolved.activations[i / each][i % each] = {named.kind, alphas.Take(named.alpha),
                                                betas.Take(named.beta)};
  }
  return resolved;
}

absl::Status RecurrentRules::CheckShapes(const RecurrentInputs& inputs) const {
  RETURN_IF_ERROR(CheckRank("X", inputs.x, 3));
  RETURN_IF_ERROR(CheckRank("R", inputs.hidden_weights, 3));
  const int64_t batch = inputs.x.dim(is_batch_first_ ? 0 : 1);
  const int64_t units = hidden_size_.value_or(inputs.hidden_weights.dim(2));
  const auto of_gates = [&](int count) { return Narrow(WideSize{units} * count); };
  const auto check = [](std::string_view name, const std::optional<Expr>& x, const Dims& shape,
                        std::string_view why) {
    return x ? CheckShape(name, *x, shape, why) : absl::OkStatus();
  };
  const int gates = recurrence_.gates();
  RETURN_IF_ERROR(check("R", inputs.hidden_weights, {directions(), of_gates(gates), units},
                        "for the directions, the gates and the hidden size"));
  RETURN_IF_ERROR(check("W", inputs.input_weights, {directions(), of_gates(gates), inputs.x.dim(2)},
                        "for the directions, the gates and the last axis of X"));
  RETURN_IF_ERROR(check("B", inputs.bias, {directions(), of_gates(2 * gates)},
                        "two for each gate of each direction"));
  RETURN_IF_ERROR(check("sequence_lens", inputs.lengths, {batch}, "one for each sequence"));
  const Dims state =
      is_batch_first_ ? Dims{batch, directions(), units} : Dims{directions(), batch, units};
  RETURN_IF_ERROR(check("initial_h", inputs.hidden, state, "that of Y_h"));
  RETURN_IF_ERROR(check("initial_c", inputs.cell, state, "that of Y_c"));
  RETURN_IF_ERROR(check("P", inputs.peepholes, {directions(), of_gates(3)},
                        "three for each unit of each direction"));
  // An X with no features may have any number of steps and sequences.
  return ValidateType(
      {inputs.x.dtype(), {inputs.x.dim(0), inputs.x.dim(1), directions(), of_gates(gates)}});
}

absl::StatusOr<Exprs> RecurrentRules::Layer(RecurrentInputs inputs) const {
  RETURN_IF_ERROR(CheckShapes(inputs));
  const auto swapped = [&](Expr x) { return is_batch_first_ ? x.MoveAxis(0, 1) : x; };
  inputs.x = swapped(inputs.x);
  for (std::optional<Expr>* state : {&inputs.hidden, &inputs.cell}) {
    if (*state) *state = swapped(**state);
  }
  Exprs results = Recurrent(Resolved(), inputs);
  results[0] = is_batch_first_ ? swapped(results[0]) : results[0].MoveAxis(2, 1);
  for (Expr& state : std::span(results).subspan(1)) {
    // ONNX Runtime ends an empty sequence with states of 0, and ONNX leaves them open.
    if (inputs.x.dim(0) == 0) {
      state = Full(state.builder(), state.type(), 0);
    } else if (inputs.lengths && (inputs.hidden || inputs.cell)) {
      state = Where(inputs.lengths->AlongAxis(1, 3), state, state.Scalar(0));
    }
    state = swapped(state);
  }
  return results;
}

std::vector<InputSchema> RecurrentRules::Inputs(InputSchema (*weight)(const char* name)) const {
  std::vector<InputSchema> inputs = {"X",
                                     weight("W"),
                                     weight("R"),
                                     Optional("B"),
                                     Optional(Exact("sequence_lens", {DType::kInt32})),
                                     Optional("initial_h")};
  if (recurrence_.cell == Cell::kLstm) {
    inputs.insert(inputs.end(), {Optional("initial_c"), Optional("P")});
  }
  return inputs;
}

std::vector<OutputSchema> RecurrentRules::Outputs() const {
  std::vector<OutputSchema> outputs = {{"Y"}, {"Y_h", Arity::kOptional}};
  if (recurrence_.cell == Cell::kLstm) outputs.push_back({"Y_c", Arity::kOptional});
  return outputs;
}

}  // namespace opserve::ops::onnx
