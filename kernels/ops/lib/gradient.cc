#include "kernels/ops/lib/gradient.h"

#include <absl/log/check.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/ir/copy_node.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/complex.h"
#include "kernels/ops/lib/gradient_rules.h"

namespace opserve::ops {
namespace {

// A composite that no back end claims, so it is gone before any other pass.
constexpr std::string_view kStopGradient = "StopGradient";

bool StopsGradient(const Primitive& primitive) {
  const auto* composite = std::get_if<prim::Composite>(&primitive);
  return composite != nullptr && composite->name == kStopGradient;
}

// The sum of what reaches a value from its uses.
class Accumulator {
 public:
  void Add(Expr term) {
    sum_ = sum_ ? (AsNumber(*sum_) + AsNumber(term)).Cast(term.dtype()) : term;
  }

  // Padding each slice's term would take time in proportion to their number times the whole.
  void AddSlice(const prim::Slice& slice, Expr term) {
    Dims none(term.rank()), between = none;
    between[slice.axis] = slice.step - 1;
    parts_.push_back({slice.axis, slice.start,
                      term.Wrap(term.builder().Pad(term.value(), none, none, between))});
  }

  std::optional<Expr> Total(const TensorType& type) {
    std::ranges::stable_sort(parts_, {},
                             [](const Part& part) { return std::pair(part.axis, part.start); });
    std::vector<std::vector<Part>> layers;  // Of parts on one axis that do not overlap.
    for (const Part& part : std::exchange(parts_, {})) {
      const auto layer = std::ranges::find_if(layers, [&](const std::vector<Part>& parts) {
        return parts.back().axis == part.axis && parts.back().end() <= part.start;
      });
      (layer == layers.end() ? layers.emplace_back() : *layer).push_back(part);
    }
    for (const std::vector<Part>& layer : layers) Add(Joined(layer, type));
    return sum_;
  }

 private:
  struct Part {
    int axis;
    int64_t start;
    Expr term;

    int64_t end() const { return start + term.dim(axis); }
  };

  static Expr Joined(std::span<const Part> parts, const TensorType& type) {
    const int axis = parts[0].axis;
    Exprs pieces;
    for (int64_t end = parts[0].start; const Part& part : parts) {
      if (part.start > end) {
        pieces.push_back(Full(part.term.builder(), type.WithDim(axis, part.start - end), 0));
      }
      pieces.push_back(part.term);
      end = part.end();
    }
    Dims before(type.rank()), after(type.rank());
    before[axis] = parts[0].start;
    after[axis] = type.dim(axis) - parts.back().end();
    return Concat(pieces, axis).Pad(std::move(before), std::move(after));
  }

  std::optional<Expr> sum_;
  std::vector<Part> parts_;
};

// The nodes that a formula adds to a graph. It is given a new node in place of each primal, so that
// the uses of one can be told from those of an equal value, and so that none is seen as a constant.
class Tape {
 public:
  explicit Tape(Builder& builder) : builder_(builder), first_(builder.graph().size()) {}

  // Before the formula runs.
  Expr Watch(Expr primal) {
    entries_.push_back({.value = primal.value(), .varies = true});
    ++watched_;
    return Emit(prim::Broadcast{}, {primal}, primal.type());
  }

  absl::Status Backward(std::span<const Expr> outputs, const Gradients& cotangents) {
    Replay(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::optional<Expr>& cotangent = cotangents[i];
      if (!cotangent || !Varies(outputs[i].value())) continue;
      At(outputs[i].value()).gradient.Add(cotangent->Cast(outputs[i].dtype()));
    }
    for (auto value = static_cast<Value>(first_ + entries_.size() - 1); value >= first_ + watched_;
         --value) {
      if (Varies(value)) RETURN_IF_ERROR(PassBack(value));
    }
    return absl::OkStatus();
  }

  std::optional<Expr> Gradient(Value value) {
    return At(value).gradient.Total(builder_.type(value));
  }

 private:
  struct Entry {
    Value value;  // What the node would be, had the formula been given the primals themselves.
    bool varies = false;
    Accumulator gradient;
    std::vector<std::pair<int, Expr>> later_results;  // Their numbers and cotangents.
  };

  Entry& At(Value value) { return entries_[value - first_]; }
  bool Varies(Value value) { return value >= first_ && At(value).varies; }
  Expr Replayed(Value value) { return {builder_, value >= first_ ? At(value).value : value}; }

  // The rules read the replayed nodes, which merge with those of a forward pass on the primals.
  void Replay(std::span<const Expr> outputs) {
    const Value end = builder_.graph().size();
    std::vector<bool> is_needed(end - first_);
    const auto need = [&](Value value) {
      if (value >= first_) is_needed[value - first_] = true;
    };
    std::ranges::for_each(ValuesOf(outputs), need);
    for (Value value = end - 1; value >= first_; --value) {
      if (is_needed[value - first_]) std::ranges::for_each(builder_.graph()[value].inputs, need);
    }
    for (Value value = first_ + watched_; value < end; ++value) {
      entries_.push_back(is_needed[value - first_] ? Replay(value) : Entry{value});
    }
  }

  Entry Replay(Value value) {
    Node node = builder_.graph()[value];
    const Values traced = node.inputs;
    for (Value& input : node.inputs) input = Replayed(input).value();
    if (node.inputs == traced) return {value};
    const bool varies = !StopsGradient(node.primitive) &&
                        std::ranges::any_of(traced, [&](Value input) { return Varies(input); });
    return {AddAsBuilt(builder_, std::move(node)), varies};
  }

  absl::Status PassBack(Value value) {
    const std::optional<Expr> cotangent = Gradient(value);
    if (!cotangent && At(value).later_results.empty()) return absl::OkStatus();
    const Node node = builder_.graph()[value];
    Pullback pullback{.cotangents = {cotangent}};
    pullback.cotangents.resize(1 + node.extra_types.size());
    for (const auto& [index, later] : At(value).later_results) pullback.cotangents[index] = later;

    if (const auto* result = std::get_if<prim::Result>(&node.primitive)) {
      At(node.inputs[0]).later_results.emplace_back(result->index, pullback.cotangent());
      return absl::OkStatus();
    }
    if (const auto* slice = std::get_if<prim::Slice>(&node.primitive)) {
      At(node.inputs[0]).gradient.AddSlice(*slice, pullback.cotangent());
      return absl::OkStatus();
    }
    for (const Value input : node.inputs) {
      pullback.inputs.push_back(Replayed(input));
      pullback.is_wanted.push_back(Varies(input));
    }
    ASSIGN_OR_RETURN(const Gradients gradients,
                     ApplyGradientRule(node.primitive, pullback, Replayed(value)));
    for (size_t i = 0; i < std::min(gradients.size(), node.inputs.size()); ++i) {
      const std::optional<Expr>& gradient = gradients[i];
      if (!gradient || !pullback.is_wanted[i]) continue;
      CHECK(gradient->shape() == pullback.inputs[i].shape()) << NameOf(node.primitive);
      At(node.inputs[i]).gradient.Add(gradient->Cast(pullback.inputs[i].dtype()));
    }
    return absl::OkStatus();
  }

  Builder& builder_;
  const Value first_;
  int watched_ = 0;
  std::vector<Entry> entries_;  // By value, from `first_` on.
};

absl::Status CheckCotangents(std::span<const Expr> outputs, const Gradients& cotangents) {
  if (outputs.size() != cotangents.size()) {
    return Error(Reason::kInvalidRequest, "each of the {} outputs needs a cotangent, got {}",
                 outputs.size(), cotangents.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Expr>& cotangent = cotangents[i];
    if (!cotangent || cotangent->shape() == outputs[i].shape()) continue;
    return BadShape("the gradient of an output must have its shape, [{}], got {}",
                    fmt::join(outputs[i].shape(), ","), cotangent->type());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Gradients> ThroughBody(Formula body, const Pullback& pullback) {
  Tape tape(pullback.inputs[0].builder());
  Exprs inputs = pullback.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (pullback.is_wanted[i]) inputs[i] = tape.Watch(inputs[i]);
  }
  ASSIGN_OR_RETURN(const Exprs outputs, body(inputs));
  RETURN_IF_ERROR(CheckCotangents(outputs, pullback.cotangents));
  RETURN_IF_ERROR(tape.Backward(outputs, pullback.cotangents));
  Gradients gradients(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (pullback.is_wanted[i]) gradients[i] = tape.Gradient(inputs[i].value());
  }
  return gradients;
}

absl::StatusOr<Exprs> Vjp(Formula formula, std::span<const Expr> primals,
                          std::span<const Expr> cotangents) {
  if (primals.empty()) return Exprs();
  Pullback pullback{.inputs = {primals.begin(), primals.end()}};
  for (const Expr cotangent : cotangents) pullback.cotangents.emplace_back(Conjugate(cotangent));
  pullback.is_wanted.resize(primals.size(), true);
  ASSIGN_OR_RETURN(const Gradients reached, ThroughBody(formula, pullback));
  Exprs gradients;
  for (size_t i = 0; i < primals.size(); ++i) {
    const std::optional<Expr>& gradient = reached[i];
    gradients.push_back(gradient ? Conjugate(*gradient) : ZerosLike(primals[i]));
  }
  return gradients;
}

absl::StatusOr<Expr> GradientOf(absl::FunctionRef<absl::StatusOr<Expr>(Expr)> formula, Expr primal,
                                Expr cotangent) {
  const auto on_lists = [&](std::span<const Expr> inputs) -> absl::StatusOr<Exprs> {
    ASSIGN_OR_RETURN(const Expr output, formula(inputs[0]));
    return Exprs{output};
  };
  ASSIGN_OR_RETURN(const Exprs gradients, Vjp(on_lists, {&primal, 1}, {&cotangent, 1}));
  return gradients[0];
}

Expr StopGradient(Expr x) {
  const auto body = [](Builder&, std::span<const Value> inputs) { return Values{inputs[0]}; };
  return Emit(prim::Composite{std::string(kStopGradient), {}, body, /*is_rowwise=*/true}, {x},
              x.type());
}

}  // namespace opserve::ops
