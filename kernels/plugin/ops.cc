#include "kernels/plugin/ops.h"

#include <algorithm>

#include "kernels/plugin/declaration.h"

namespace opserve::plugin {
namespace {

using OpOr = absl::StatusOr<std::unique_ptr<const Op>>;

class ReplacedOp final : public Op {
 public:
  ReplacedOp(std::unique_ptr<const Op> built_in, Attrs attrs, KernelSet kernels)
      : built_in_(std::move(built_in)), attrs_(std::move(attrs)), kernels_(std::move(kernels)) {}

  const OpSchema& schema() const override { return built_in_->schema(); }

  absl::StatusOr<std::optional<Types>> Infer(std::span<const TensorType> inputs,
                                             size_t output_count) const override {
    return built_in_->Infer(inputs, output_count);
  }

  // The built-in lowering checks the call and gives the outputs' types. If a plugin then takes the
  // call, those nodes are dead.
  absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const override {
    ASSIGN_OR_RETURN(Values outputs, built_in_->Lower(lowering, inputs));
    const Types types = TypesOf(lowering, outputs);
    const auto has_elements = [](const TensorType& type) { return type.element_count() > 0; };
    if (std::ranges::any_of(types, has_elements) &&
        kernels_.Accepts(lowering.backend(), Call(attrs_, TypesOf(lowering, inputs), types))) {
      return kernels_.Lower(lowering, inputs, attrs_, types);
    }
    return outputs;
  }

 private:
  const std::unique_ptr<const Op> built_in_;
  const Attrs attrs_;
  const KernelSet kernels_;
};

class NewOp final : public Op {
 public:
  NewOp(const OpserveOp& declared, const CrashSite& infer_site, Attrs attrs, KernelSet kernels)
      : schema_(SchemaOf(declared)),
        infer_(declared.infer),
        infer_site_(infer_site),
        attrs_(std::move(attrs)),
        kernels_(std::move(kernels)) {}

  const OpSchema& schema() const override { return schema_; }

  absl::StatusOr<std::optional<Types>> Infer(std::span<const TensorType> inputs,
                                             size_t) const override {
    RETURN_IF_ERROR(schema_.Check(inputs));
    Types types(std::max<size_t>(schema_.outputs.size(), 1), inputs[0]);
    if (infer_ == nullptr) return types;
    // A plugin sees only static sizes.
    for (const TensorType& input : inputs) {
      if (std::ranges::count(input.shape, kDynamic) > 0) return std::nullopt;
    }
    std::vector<OpserveType> outputs(types.size(), ToC(inputs[0]));
    const Complaint complaint =
        Call(attrs_, inputs).PassTo(infer_site_, {}, [&](const OpserveCall* call) {
          return infer_(call, outputs.data());
        });
    if (complaint) {
      return Error(Reason::kInvalidRequest, "its plugin refuses {}: {:?}", fmt::join(inputs, ", "),
                   *complaint);
    }
    for (size_t i = 0; i < types.size(); ++i) {
      const absl::StatusOr<TensorType> type = FromC(outputs[i]);
      if (!type.ok()) return WithContext(type.status(), "the output that its plugin infers");
      types[i] = *type;
    }
    return types;
  }

  absl::StatusOr<Values> Lower(Lowering& lowering, std::span<const Value> inputs) const override {
    Values arguments(inputs.begin(), inputs.end());
    // The schema has accepted the declared dtypes, so only force_fp16 can have brought another.
    if (!schema_.Check(TypesOf(lowering, inputs)).ok()) {
      for (Value& x : arguments) {
        if (lowering.type(x).dtype == DType::kFloat16) x = lowering.Cast(x, DType::kFloat32);
      }
    }
    ASSIGN_OR_RETURN(const std::optional<Types> outputs, Infer(TypesOf(lowering, arguments), 0));
    return kernels_.Lower(lowering, arguments, attrs_, outputs.value());
  }

 private:
  const OpSchema schema_;
  const decltype(OpserveOp::infer) infer_;
  const CrashSite& infer_site_;
  const Attrs attrs_;
  const KernelSet kernels_;
};

}  // namespace

OpDef ReplaceKernels(const OpDef& built_in, KernelSet kernels) {
  OpDef replaced = built_in;
  replaced.schema.fails_on_data = true;  // A plugin's kernel may refuse anything.
  replaced.create = [built_in, kernels = std::move(kernels)](const Attrs& attrs) -> OpOr {
    ASSIGN_OR_RETURN(std::unique_ptr<const Op> op, built_in.create(attrs));
    return std::make_unique<ReplacedOp>(std::move(op), built_in.resolve(attrs), kernels);
  };
  return replaced;
}

OpDef DefineNewOp(std::string_view plugin, const OpserveOp& declared, KernelSet kernels) {
  const CrashSite& infer_site = CrashSite::Create(
      fmt::format("plugin {}, inferring the output of {}", plugin, declared.name));
  const DeclaredAttrs defaults(declared);
  OpSchema schema = SchemaOf(declared);
  AttrVisitor describer(schema.attributes);
  defaults.Attrs(describer);
  const auto create = [&declared, &infer_site, defaults,
                       kernels = std::move(kernels)](const Attrs& attrs) -> OpOr {
    Attrs resolved;
    AttrVisitor parser(attrs, &resolved);
    defaults.Attrs(parser);
    RETURN_IF_ERROR(parser.Finish());
    return std::make_unique<NewOp>(declared, infer_site, std::move(resolved), kernels);
  };
  return {std::move(schema), create, ResolverOf(defaults)};
}

}  // namespace opserve::plugin
