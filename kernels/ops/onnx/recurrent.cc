#include "kernels/ops/onnx/families.h"
#include "kernels/ops/onnx/recurrent_rules.h"

namespace opserve::ops::onnx {
namespace {

using Cell = Recurrence::Cell;

// An RNN's and a GRU's schemas end before the last two inputs.
struct RecurrentLayer : RecurrentRules {
  using RecurrentRules::RecurrentRules;

  absl::StatusOr<Exprs> Lower(Expr x, Expr w, Expr r, std::optional<Expr> bias,
                              std::optional<Expr> lengths, std::optional<Expr> hidden,
                              std::optional<Expr> cell, std::optional<Expr> peepholes) const {
    return Layer({x, w, r, bias, lengths, hidden, cell, peepholes});
  }
};

OpDef DefineLayer(std::string_view name, Cell cell, std::string_view doc) {
  const RecurrentLayer layer(cell);
  return DefineOp({.name = name,
                   .inputs = layer.Inputs([](const char* weight) { return InputSchema(weight); }),
                   .dtypes = FloatDTypes(),
                   .doc = doc,
                   .outputs = layer.Outputs(),
                   .fails_on_data = true},
                  layer);
}

}  // namespace

std::vector<OpDef> RecurrentOps() {
  return {
      DefineLayer("onnx.RNN", Cell::kRnn, "A simple recurrent layer over a batch of sequences."),
      DefineLayer("onnx.GRU", Cell::kGru,
                  "A GRU layer, whose gates are in the order update, reset, hidden."),
      DefineLayer("onnx.LSTM", Cell::kLstm,
                  "An LSTM layer, whose gates are in the order input, output, forget, cell."),
  };
}

}  // namespace opserve::ops::onnx
