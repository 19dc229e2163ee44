// RNN, GRU and LSTM layers. kernels/ir/recurrence.h has their formulas, sizes and order of gates.
#pragma once

#include <optional>

#include "kernels/ir/recurrence.h"
#include "kernels/ops/lib/expr.h"

namespace opserve::ops {

// Floats of one dtype, with static sizes. An optional one counts as zeros.
struct RecurrentInputs {
  // Of weights that are whole numbers. Each is [D,G*H].
  struct Scales {
    Expr of_input, of_hidden;
  };

  Expr x;                         // [T,B,I]
  Expr input_weights;             // [D,G*H,I]
  Expr hidden_weights;            // [D,G*H,H]
  std::optional<Expr> bias;       // [D,2*G*H]: for the products of x, then for those of the state.
  std::optional<Expr> lengths;    // int32 [B]. By default T.
  std::optional<Expr> hidden;     // [D,B,H]
  std::optional<Expr> cell;       // [D,B,H]
  std::optional<Expr> peepholes;  // [D,3*H]
  // For a float32 LSTM. x and each hidden state are then quantised to 8 bits over their ranges.
  std::optional<Scales> scales;
};

// The hidden state at each step [T,B,D,H], the last one [D,B,H], and an LSTM's last cell state. It
// is a MatMul and one composite, whatever T is. 16-bit floats are computed in float32 throughout,
// and round once. It sets the `inputs` of `recurrence`.
Exprs Recurrent(Recurrence recurrence, const RecurrentInputs& inputs);

}  // namespace opserve::ops
