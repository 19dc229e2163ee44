#include "kernels/compiler/lower/call.h"

#include <algorithm>

#include "kernels/ops/transform/transform.h"

namespace opserve {
namespace {

// What each input of a call gets under force_fp16.
class Narrowing {
 public:
  Narrowing(const OpSchema& schema, std::span<const TensorType> declared, bool reads_only_constants)
      : schema_(schema),
        declared_(declared),
        computes_shapes_(reads_only_constants && schema.shapes == OutputShapes::kFromValues) {
    for (size_t i = 0; i < declared.size(); ++i) {
      if (!IsData(i)) continue;
      if (declared[i].dtype != DType::kFloat32 || !TakesFloat16(i)) {
        runs_narrow_ = false;
        break;
      }
      runs_narrow_ = true;
    }
  }

  // Whether the op gets float16 in place of float32. Not beside data of another dtype, where a
  // float32 must still promote as float32 does, and not if it has no float16 form.
  bool runs_narrow() const { return runs_narrow_; }

  // Data is rounded. All else stays exact, since it may decide a shape.
  Value Argument(Builder& builder, size_t index, const NetworkValue& input) const {
    if (!IsData(index)) return builder.Cast(input.produced, input.declared);
    return runs_narrow_ ? input.stored : input.AsDeclared(builder);
  }

 private:
  bool IsData(size_t index) const {
    return !computes_shapes_ && schema_.InputAt(index).role != Role::kExact &&
           !schema_.IsLeftOut(index, declared_[index]);
  }

  bool TakesFloat16(size_t index) const {
    const std::vector<DType>& own = schema_.InputAt(index).dtypes;
    const std::vector<DType>& allowed = own.empty() ? schema_.dtypes : own;
    return allowed.empty() || std::ranges::count(allowed, DType::kFloat16) > 0;
  }

  const OpSchema& schema_;
  const std::span<const TensorType> declared_;
  const bool computes_shapes_;
  bool runs_narrow_ = false;
};

}  // namespace

NetworkValue NetworkValue::Of(Builder& builder, Value value, DType declared, bool force_fp16) {
  const bool is_narrowed = force_fp16 && declared == DType::kFloat32;
  return {declared, value, is_narrowed ? builder.Cast(value, DType::kFloat16) : value};
}

absl::StatusOr<NetworkValues> LowerCall(Lowering& lowering, const Op& op,
                                        std::span<const NetworkValue> inputs,
                                        bool reads_only_constants, bool force_fp16) {
  absl::InlinedVector<TensorType, 4> types;
  Values arguments;
  for (const NetworkValue& input : inputs) {
    types.push_back(lowering.graph()[input.stored].type.WithDType(input.declared));
    arguments.push_back(input.stored);
  }
  ASSIGN_OR_RETURN(const CallSchema schema, CallSchema::Of(op, types.size()));
  RETURN_IF_ERROR(schema->Check(types));

  bool runs_narrow = false;
  std::optional<Types> inferred;
  if (force_fp16) {
    const Narrowing narrowing(*schema, types, reads_only_constants);
    for (size_t i = 0; i < inputs.size(); ++i) {
      arguments[i] = narrowing.Argument(lowering, i, inputs[i]);
    }
    runs_narrow = narrowing.runs_narrow();
    ASSIGN_OR_RETURN(inferred, op.Infer(types, lowering.output_count()));
  }
  ASSIGN_OR_RETURN(const Values outputs, op.Lower(lowering, arguments));

  NetworkValues results;
  for (const Value output : outputs) {
    DType declared = lowering.graph()[output].type.dtype;
    // A float16 result then stands for float32, unless the op gives float16 anyway, as a cast may.
    if (runs_narrow && declared == DType::kFloat16) {
      declared = inferred ? (*inferred)[results.size()].dtype : DType::kFloat32;
    }
    results.push_back(NetworkValue::Of(lowering, output, declared, force_fp16));
  }
  return results;
}

}  // namespace opserve
