#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/quantize.h"
#include "kernels/ops/microsoft/families.h"
#include "kernels/ops/onnx/recurrent_rules.h"

namespace opserve::ops::microsoft {
namespace {

InputSchema EightBits(const char* name) { return Exact(name, ByteDTypes()); }
InputSchema Scale(const char* name) { return Exact(name, {DType::kFloat32}); }

// W or R, which come as [D,K,4*H].
struct QuantizedWeights {
  static absl::StatusOr<QuantizedWeights> Of(std::string_view name, Expr weights, Expr scale,
                                             Expr zero_point) {
    RETURN_IF_ERROR(CheckRank(name, weights, 3));
    if (zero_point.dtype() != weights.dtype()) {
      return Error(Reason::kDtypeMismatch,
                   "{0}_zero_point must have the dtype of {0}, {1}, got {2}", name, weights.dtype(),
                   zero_point.dtype());
    }
    const Dims columns = {weights.dim(0), weights.dim(2)};
    for (const auto& [part, x] : {std::pair("scale", &scale), {"zero_point", &zero_point}}) {
      if (x->shape() == columns) continue;
      if (x->shape() != Dims{columns[0]}) {
        return BadShape("{}_{} must have the shape [{}] or [{}], got {}", name, part, columns[0],
                        fmt::join(columns, ","), x->type());
      }
      *x = x->AlongAxis(0, 2);
    }
    const Expr offsets =
        zero_point.Cast(DType::kFloat32).Reshape({columns[0], zero_point.dim(1), 1});
    return QuantizedWeights{weights.MoveAxis(1, 2).Cast(DType::kFloat32) - offsets,
                            scale.Broadcast(columns)};
  }

  Expr levels;  // [D,4*H,K], less the zero points.
  Expr scales;  // [D,4*H]
};

struct DynamicQuantizeLstm : onnx::RecurrentRules {
  DynamicQuantizeLstm() : RecurrentRules(Recurrence::Cell::kLstm) {}

  absl::StatusOr<Exprs> Lower(Expr x, Expr w, Expr r, std::optional<Expr> bias,
                              std::optional<Expr> lengths, std::optional<Expr> hidden,
                              std::optional<Expr> cell, std::optional<Expr> peepholes, Expr w_scale,
                              Expr w_zero_point, Expr r_scale, Expr r_zero_point) const {
    ASSIGN_OR_RETURN(const auto of_input, QuantizedWeights::Of("W", w, w_scale, w_zero_point));
    ASSIGN_OR_RETURN(const auto of_hidden, QuantizedWeights::Of("R", r, r_scale, r_zero_point));
    absl::StatusOr<Exprs> results =
        Layer({x, of_input.levels, of_hidden.levels, bias, lengths, hidden, cell, peepholes,
               RecurrentInputs::Scales{of_input.scales, of_hidden.scales}});
    if (results.ok()) return results;
    return WithContext(results.status(), "with the last two axes of W and R exchanged");
  }
};

}  // namespace

std::vector<OpDef> RecurrentOps() {
  const DynamicQuantizeLstm lstm;
  std::vector<InputSchema> inputs = lstm.Inputs(EightBits);
  inputs.insert(inputs.end(), {Scale("W_scale"), EightBits("W_zero_point"), Scale("R_scale"),
                               EightBits("R_zero_point")});
  return {DefineOp({.name = "onnx.microsoft.DynamicQuantizeLSTM",
                    .inputs = std::move(inputs),
                    .dtypes = {DType::kFloat32},
                    .doc = "onnx.LSTM with 8-bit weights, whose last two axes are exchanged. X and "
                           "each step's hidden states are quantised to uint8 over their ranges.",
                    .outputs = lstm.Outputs(),
                    .fails_on_data = true},
                   lstm)};
}

}  // namespace opserve::ops::microsoft
