// Ops that update variables: assignments, and the optimisers' steps.

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/optimizer_step.h"
#include "kernels/ops/mindspore/update_rules.h"

namespace opserve::ops::mindspore {
namespace {

struct Assign {
  std::optional<Opcode> opcode;

  absl::StatusOr<Expr> Lower(Expr variable, Expr value) const {
    if ((IsFloat(value.dtype()) && !IsInexact(variable.dtype())) ||
        (IsComplex(value.dtype()) && !IsComplex(variable.dtype()))) {
      return Error(Reason::kDtypeMismatch, "variable is {}, which cannot hold a value of {}",
                   variable.dtype(), value.dtype());
    }
    if (value.count() == 1 && (opcode || variable.count() == 1)) {
      value = value.Reshape({});
    } else {
      RETURN_IF_ERROR(CheckShape("value", value, variable.shape(), "that of variable"));
    }
    value = value.Cast(variable.dtype());
    return opcode ? variable.Apply(*opcode, value) : value.Reshape(variable.shape());
  }
};

OpDef DefineAssign(std::string_view name, std::optional<Opcode> opcode, std::string_view doc) {
  return DefineOp({.name = name,
                   .inputs = {Shaped("variable", "*"), Shaped(Mixed("value"), "*")},
                   .dtypes = WithComplex(opcode ? NumberDTypes() : AnyDTypes()),
                   .doc = doc,
                   .outputs = {{.name = "output", .updates = "variable"}}},
                  Assign{opcode});
}

}  // namespace

std::vector<OpDef> OptimizerOps() {
  using enum Setting::Kind;
  const Setting nesterov{"use_nesterov", "Whether to use Nesterov's momentum.", kFlag};
  const Setting update_slots{
      .name = "update_slots", .doc = "Whether accum is updated.", .kind = kFlag, .flag = true};
  const Setting epsilon{"epsilon", "Keeps the divisor from 0.", kRequired};
  const Setting lr{"lr", "The learning rate.", kRequired};
  return {
      DefineAssign("Assign", std::nullopt, "Replaces a variable with a value."),
      DefineAssign("AssignAdd", Opcode::kAdd, "Adds a value to a variable."),
      DefineAssign("AssignSub", Opcode::kSub, "Subtracts a value from a variable."),
      DefineOptimizer({.name = "ApplyGradientDescent",
                       .doc = "var - alpha * delta.",
                       .rule = update::GradientDescent,
                       .arguments = "var delta alpha",
                       .slots = 1,
                       .inputs = "var alpha delta"}),
      DefineOptimizer({.name = "ApplyProximalGradientDescent",
                       .doc = "A step of gradient descent with L1 and L2 penalties.",
                       .rule = update::ProximalGradientDescent,
                       .arguments = "var delta alpha l1 l2",
                       .slots = 1,
                       .inputs = "var alpha l1 l2 delta"}),
      DefineOptimizer(
          {.name = "ApplyMomentum",
           .doc = "A step of gradient descent with momentum.",
           .rule = update::ScaledMomentum,
           .arguments =
               "variable accumulation gradient learning_rate momentum use_nesterov gradient_scale",
           .slots = 2,
           .inputs = "variable accumulation learning_rate gradient momentum",
           .settings = {nesterov, {"gradient_scale", "Multiplies the gradient.", kOptional, 1}},
           .returns_state = false,
           .constructor = "use_nesterov use_locking gradient_scale"}),
      DefineOptimizer({.name = "ApplyKerasMomentum",
                       .doc = "A step with momentum, in which accum includes the learning rate.",
                       .rule = update::KerasMomentum,
                       .arguments = "var accum grad lr momentum use_nesterov",
                       .slots = 2,
                       .inputs = "var accum lr grad momentum",
                       .settings = {nesterov},
                       .constructor = "use_locking use_nesterov"}),
      DefineOptimizer(
          {.name = "SGD",
           .doc = "A step with momentum and weight decay. stat is positive until the first step.",
           .rule = update::Sgd,
           .arguments = "parameters accum stat gradient learning_rate momentum dampening "
                        "weight_decay nesterov",
           .slots = 3,
           .inputs = "parameters gradient learning_rate accum momentum stat",
           .settings = {{"dampening", "The share of the gradient that the momentum leaves out.",
                         kOptional},
                        {"weight_decay", "The L2 penalty.", kOptional},
                        {"nesterov", nesterov.doc, kFlag}},
           .returns_state = false}),
      DefineOptimizer({.name = "ApplyAdagrad",
                       .doc = "A step of Adagrad.",
                       .rule = update::Adagrad,
                       .arguments = "var accum grad lr update_slots",
                       .slots = 2,
                       .inputs = "var accum lr grad",
                       .settings = {update_slots}}),
      DefineOptimizer({.name = "ApplyAdagradV2",
                       .doc = "A step of Adagrad, with epsilon under the root.",
                       .rule = update::AdagradV2,
                       .arguments = "var accum grad lr epsilon update_slots",
                       .slots = 2,
                       .inputs = "var accum lr grad",
                       .settings = {epsilon, update_slots},
                       .example = R"({"epsilon": 0.001})"}),
      DefineOptimizer({.name = "ApplyProximalAdagrad",
                       .doc = "A step of Adagrad with L1 and L2 penalties.",
                       .rule = update::ProximalAdagrad,
                       .arguments = "var accum grad lr l1 l2",
                       .slots = 2,
                       .inputs = "var accum lr l1 l2 grad"}),
      DefineOptimizer(
          {.name = "ApplyAdagradDA",
           .doc = "A step of Adagrad with dual averaging.",
           .rule = update::AdagradDualAveraging,
           .arguments =
               "var gradient_accumulator gradient_squared_accumulator grad lr l1 l2 global_step",
           .slots = 3,
           .inputs =
               "var gradient_accumulator gradient_squared_accumulator grad lr l1 l2 global_step"}),
      DefineOptimizer({.name = "ApplyAdadelta",
                       .doc = "A step of Adadelta.",
                       .rule = update::Adadelta,
                       .arguments = "var accum accum_update grad lr rho epsilon",
                       .slots = 3,
                       .inputs = "var accum accum_update lr rho epsilon grad"}),
      DefineOptimizer({.name = "ApplyFtrl",
                       .doc = "A step of FTRL-Proximal.",
                       .rule = update::Ftrl,
                       .arguments = "var accum linear grad lr l1 l2 lr_power",
                       .slots = 3,
                       .inputs = "var accum linear grad lr l1 l2 lr_power",
                       .returns_state = false}),
      DefineOptimizer(
          {.name = "ApplyRMSProp",
           .doc = "A step of RMSProp.",
           .rule = update::RmsProp,
           .arguments = "var mean_square moment grad learning_rate decay momentum epsilon",
           .slots = 3,
           .inputs = "var mean_square moment learning_rate grad decay momentum epsilon",
           .returns_state = false}),
      DefineOptimizer(
          {.name = "ApplyCenteredRMSProp",
           .doc = "A step of RMSProp that divides by the deviation.",
           .rule = update::CenteredRmsProp,
           .arguments =
               "var mean_gradient mean_square moment grad learning_rate decay momentum epsilon",
           .slots = 4,
           .inputs =
               "var mean_gradient mean_square moment grad learning_rate decay momentum epsilon",
           .returns_state = false}),
      DefineOptimizer(
          {.name = "Adam",
           .doc = "A step of Adam.",
           .rule = update::Adam,
           .arguments =
               "var m v gradient beta1_power beta2_power lr beta1 beta2 epsilon use_nesterov",
           .slots = 3,
           .inputs = "var m v beta1_power beta2_power lr beta1 beta2 epsilon gradient",
           .settings = {nesterov},
           .constructor = "use_locking use_nesterov"}),
      DefineOptimizer({.name = "AdamWeightDecay",
                       .doc = "A step of Adam with decoupled weight decay and no bias correction.",
                       .rule = update::AdamWeightDecay,
                       .arguments = "var m v gradient lr beta1 beta2 epsilon decay",
                       .slots = 3,
                       .inputs = "var m v lr beta1 beta2 epsilon decay gradient"}),
      DefineOptimizer(
          {.name = "ApplyAdamWithAmsgrad",
           .doc = "A step of AMSGrad.",
           .rule = update::Amsgrad,
           .arguments = "var m v vhat grad beta1_power beta2_power lr beta1 beta2 epsilon",
           .slots = 4,
           .inputs = "var m v vhat beta1_power beta2_power lr grad",
           .settings = {{"beta1", "The decay of m.", kOptional, 0.9},
                        {"beta2", "The decay of v.", kOptional, 0.999},
                        {"epsilon", epsilon.doc, kOptional, 1e-8}}}),
      DefineOptimizer(
          {.name = "ApplyAdamWithAmsgradV2",
           .doc = "A step of AMSGrad, whose constants are inputs.",
           .rule = update::Amsgrad,
           .arguments = "var m v vhat grad beta1_power beta2_power lr beta1 beta2 epsilon",
           .slots = 4,
           .inputs = "var m v vhat beta1_power beta2_power lr beta1 beta2 epsilon grad"}),
      DefineOptimizer({.name = "ApplyAdaMax",
                       .doc = "A step of AdaMax.",
                       .rule = update::AdaMax,
                       .arguments = "var m v grad beta1_power lr beta1 beta2 epsilon",
                       .slots = 3,
                       .inputs = "var m v beta1_power lr beta1 beta2 epsilon grad"}),
      DefineOptimizer({.name = "ApplyAddSign",
                       .doc = "A step of AddSign.",
                       .rule = update::AddSign,
                       .arguments = "var m grad lr alpha sign_decay beta",
                       .slots = 2,
                       .inputs = "var m lr alpha sign_decay beta grad"}),
      DefineOptimizer({.name = "ApplyPowerSign",
                       .doc = "A step of PowerSign.",
                       .rule = update::PowerSign,
                       .arguments = "var m grad lr logbase sign_decay beta",
                       .slots = 2,
                       .inputs = "var m lr logbase sign_decay beta grad"}),
      DefineOptimizer(
          {.name = "SparseApplyProximalGradientDescent",
           .doc = "ApplyProximalGradientDescent on the rows that indices names, in turn.",
           .rule = update::ProximalGradientDescent,
           .arguments = "var grad alpha l1 l2",
           .slots = 1,
           .inputs = "var alpha l1 l2 grad indices"}),
      DefineOptimizer({.name = "SparseApplyMomentum",
                       .doc = "ApplyMomentum on the rows that indices names, in turn.",
                       .rule = update::Momentum,
                       .arguments = "var accum grad lr momentum use_nesterov",
                       .slots = 2,
                       .inputs = "var accum lr grad indices momentum",
                       .settings = {nesterov},
                       .returns_state = false,
                       .constructor = "use_locking use_nesterov"}),
      DefineOptimizer({.name = "SparseApplyAdagrad",
                       .doc = "ApplyAdagrad on the rows that indices names, in turn.",
                       .rule = update::Adagrad,
                       .arguments = "var accum grad lr update_slots",
                       .slots = 2,
                       .inputs = "var accum grad indices",
                       .settings = {lr, update_slots},
                       .example = R"({"lr": 0.1})"}),
      DefineOptimizer({.name = "SparseApplyAdagradV2",
                       .doc = "ApplyAdagradV2 on the rows that indices names, in turn.",
                       .rule = update::AdagradV2,
                       .arguments = "var accum grad lr epsilon update_slots",
                       .slots = 2,
                       .inputs = "var accum grad indices",
                       .settings = {lr, epsilon, update_slots},
                       .constructor = "lr epsilon use_locking update_slots",
                       .example = R"({"lr": 0.1, "epsilon": 0.001})"}),
      DefineOptimizer({.name = "SparseApplyProximalAdagrad",
                       .doc = "ApplyProximalAdagrad on the rows that indices names, in turn.",
                       .rule = update::ProximalAdagrad,
                       .arguments = "var accum grad lr l1 l2",
                       .slots = 2,
                       .inputs = "var accum lr l1 l2 grad indices"}),
      DefineOptimizer(
          {.name = "SparseApplyAdagradDA",
           .doc = "ApplyAdagradDA on the rows that indices names, in turn.",
           .rule = update::AdagradDualAveraging,
           .arguments = "var grad_accum grad_square_accum grad lr l1 l2 global_step",
           .slots = 3,
           .inputs = "var grad_accum grad_square_accum grad indices lr l1 l2 global_step",
           .returns_state = false}),
      DefineOptimizer({.name = "SparseApplyAdadelta",
                       .doc = "ApplyAdadelta on the rows that indices names, in turn.",
                       .rule = update::Adadelta,
                       .arguments = "var accum accum_update grad lr rho epsilon",
                       .slots = 3,
                       .inputs = "var accum accum_update lr rho grad indices",
                       .settings = {epsilon},
                       .example = R"({"epsilon": 0.001})"}),
      DefineOptimizer(
          {.name = "SparseApplyFtrl",
           .doc = "ApplyFtrl on the rows that indices names, in turn.",
           .rule = update::Ftrl,
           .arguments = "var accum linear grad lr l1 l2 lr_power",
           .slots = 3,
           .inputs = "var accum linear grad indices",
           .settings = {lr,
                        {"l1", "The L1 penalty.", kRequired},
                        {"l2", "The L2 penalty.", kRequired},
                        {"lr_power", "The power of accum in the learning rate.", kRequired}},
           .example = R"({"lr": 0.1, "l1": 0.1, "l2": 0.2, "lr_power": -0.5})"}),
      DefineOptimizer(
          {.name = "SparseApplyRMSProp",
           .doc =
               "ApplyRMSProp on the rows that indices names, in turn. Where grad is 0, ms stays.",
           .rule = update::SparseRmsProp,
           .arguments = "var ms mom grad lr rho momentum epsilon",
           .slots = 3,
           .inputs = "var ms mom lr grad indices",
           .settings = {{"rho", "The decay of ms.", kRequired},
                        {"momentum", "The decay of mom.", kRequired},
                        epsilon},
           .example = R"({"epsilon": 0.001, "rho": 0.9, "momentum": 0.5})"}),
      DefineOptimizer({.name = "SparseApplyCenteredRMSProp",
                       .doc = "ApplyCenteredRMSProp on the rows that indices names, in turn.",
                       .rule = update::CenteredRmsProp,
                       .arguments = "var mg ms mom grad lr rho momentum epsilon",
                       .slots = 4,
                       .inputs = "var mg ms mom lr rho momentum epsilon grad indices",
                       .returns_state = false}),
  };
}

}  // namespace opserve::ops::mindspore
