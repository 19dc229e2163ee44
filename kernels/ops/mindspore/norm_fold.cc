// A batch norm in two parts, around a convolution whose weight absorbs it, for training with
// quantisation. From the step freeze_bn on, its statistics stay as they are.

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/norm.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/norm_attrs.h"

namespace opserve::ops::mindspore {
namespace {

struct Folding {
  double epsilon = 1e-5;
  bool is_training = true;
  int64_t freeze_bn = 0;

  void VisitFreeze(AttrVisitor& v) {
    v.Optional("freeze_bn", freeze_bn, Integer{0}, "The first step at which the statistics stay.");
  }
  void Attrs(AttrVisitor& v) {
    v.Optional("epsilon", epsilon, Real{.min = 0, .excludes_min = true},
               "Added to the variances under their roots.");
    v.Optional("is_training", is_training, Boolean(), "If not, the statistics stay.");
    VisitFreeze(v);
  }

  // Checks the inputs, and gives a mask of whether the batch's statistics count.
  absl::StatusOr<Expr> IsLive(Expr x, NamedExprs vectors, Expr global_step) const {
    RETURN_IF_ERROR(CheckImage("x", x, 2));
    RETURN_IF_ERROR(BatchNormAttrs().CheckVectors(x, vectors));
    ASSIGN_OR_RETURN(const Expr step, AsScalar("global_step", global_step));
    return Less(step, freeze_bn) * (is_training ? 1 : 0);
  }
};

Expr PerChannel(Expr vector) { return vector.AlongAxis(1, 4); }

struct Fold : Folding {
  double momentum = 0.9;

  void Attrs(AttrVisitor& v) {
    v.Optional("momentum", momentum, Real{0, 1}, "The share of the moving statistics that stays.");
    Folding::Attrs(v);
  }
  absl::StatusOr<Exprs> Lower(Expr x, Expr mean, Expr variance, Expr global_step) const {
    ASSIGN_OR_RETURN(const Expr is_live,
                     IsLive(x, {{"mean", mean}, {"variance", variance}}, global_step));
    const NormalizedBatch batch = BatchNormTraining(x, 1, variance, mean, epsilon);
    const auto deviation = [&](Expr of) { return (of + epsilon).Apply(Opcode::kSqrt); };
    return Exprs{
        Where(is_live, batch.mean, x.Scalar(0)),
        Where(is_live, deviation(batch.variance), x.Scalar(1)),
        mean,
        deviation(variance),
        Where(is_live, Moved(mean, batch.mean, 1 - momentum), mean),
        Where(is_live, Moved(variance, Unbiased(batch.variance, x), 1 - momentum), variance)};
  }
};

struct FoldGrad : Folding {
  absl::StatusOr<Expr> Lower(Expr of_mean, Expr of_std, Expr x, Expr mean, Expr deviation,
                             Expr global_step) const {
    ASSIGN_OR_RETURN(const Expr is_live, IsLive(x,
                                                {{"d_batch_mean", of_mean},
                                                 {"d_batch_std", of_std},
                                                 {"batch_mean", mean},
                                                 {"batch_std", deviation}},
                                                global_step));
    const Expr sum = PerChannel(of_mean) + PerChannel(of_std / deviation) * (x - PerChannel(mean));
    return Where(is_live, sum / (x.count() / x.dim(1)), x.Scalar(0));
  }
};

struct Fold2 : Folding {
  void Attrs(AttrVisitor& v) { VisitFreeze(v); }
  absl::StatusOr<Expr> Lower(Expr x, Expr beta, Expr gamma, Expr batch_std, Expr batch_mean,
                             Expr running_std, Expr running_mean, Expr global_step) const {
    ASSIGN_OR_RETURN(const Expr is_live, IsLive(x,
                                                {{"beta", beta},
                                                 {"gamma", gamma},
                                                 {"batch_std", batch_std},
                                                 {"batch_mean", batch_mean},
                                                 {"running_std", running_std},
                                                 {"running_mean", running_mean}},
                                                global_step));
    const Expr mean = Where(is_live, batch_mean, running_mean),
               deviation = Where(is_live, batch_std, running_std);
    return x * PerChannel(running_std / deviation) + PerChannel(beta - gamma * mean / deviation);
  }
};

// The inputs are x, a vector for each other name, and the step.
OpSchema Schema(std::string_view name, std::initializer_list<const char*> inputs,
                std::string_view doc, std::vector<OutputSchema> outputs = {}) {
  OpSchema schema{name,
                  {},
                  {DType::kFloat32, DType::kFloat64},
                  doc,
                  Family::kOther,
                  kPositive,
                  std::move(outputs)};
  for (const InputSchema input : inputs)
    schema.inputs.push_back(Shaped(input, input.name == "x" ? "NC23" : "C"));
  schema.inputs.push_back(Indexing(Shaped(Index("global_step"), "1"), '3'));
  schema.example = R"({"freeze_bn": 2})";
  return schema;
}

}  // namespace

std::vector<OpDef> NormFoldOps() {
  return {
      DefineOp(Schema("BatchNormFold", {"x", "mean", "variance"},
                      "The mean and the deviation of each channel of x [N,C,H,W], or 0 and 1 once "
                      "frozen, and the moving ones before this step.",
                      {{"batch_mean"},
                       {"batch_std"},
                       {"running_mean"},
                       {"running_std"},
                       {"new_mean", Arity::kOptional, "mean", true},
                       {"new_variance", Arity::kOptional, "variance", true}}),
               Fold()),
      DefineOp(Schema("BatchNormFoldGrad",
                      {"d_batch_mean", "d_batch_std", "x", "batch_mean", "batch_std"},
                      "The gradient of BatchNormFold's x."),
               FoldGrad()),
      DefineOp(
          Schema("BatchNormFold2",
                 {"x", "beta", "gamma", "batch_std", "batch_mean", "running_std", "running_mean"},
                 "x * running_std / std + beta - gamma * mean / std, with the batch's "
                 "statistics, or the running ones once frozen."),
          Fold2()),
  };
}

}  // namespace opserve::ops::mindspore
