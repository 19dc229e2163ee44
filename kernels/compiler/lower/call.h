// Lowers one op, in the precision that the run asks for.
#pragma once

#include <span>

#include "kernels/ops/op.h"

namespace opserve {

// A value of the network, in the graph.
struct NetworkValue {
  // With `force_fp16`, a value that is declared float32 is stored as float16.
  static NetworkValue Of(Builder& builder, Value value, DType declared, bool force_fp16);

  Value AsDeclared(Builder& builder) const { return builder.Cast(stored, declared); }

  DType declared;  // Its dtype without force_fp16.
  Value produced, stored;
};

using NetworkValues = absl::InlinedVector<NetworkValue, 4>;

// `reads_only_constants` says that no input depends on a run's data.
absl::StatusOr<NetworkValues> LowerCall(Lowering& lowering, const Op& op,
                                        std::span<const NetworkValue> inputs,
                                        bool reads_only_constants, bool force_fp16);

}  // namespace opserve
