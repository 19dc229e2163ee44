// The optimisers' formulas. Each takes a variable and its state, the gradient, and then scalars,
// all in one dtype, and gives the new variable and state. A flag is a constant 0 or 1.
#pragma once

#include "kernels/ops/lib/expr.h"

namespace opserve::ops::mindspore::update {

Exprs GradientDescent(Expr var, Expr grad, Expr lr);
Exprs ProximalGradientDescent(Expr var, Expr grad, Expr lr, Expr l1, Expr l2);
Exprs Momentum(Expr var, Expr accum, Expr grad, Expr lr, Expr momentum, Expr nesterov);
Exprs ScaledMomentum(Expr var, Expr accum, Expr grad, Expr lr, Expr momentum, Expr nesterov,
                     Expr scale);
Exprs KerasMomentum(Expr var, Expr accum, Expr grad, Expr lr, Expr momentum, Expr nesterov);
// `stat` is positive until the first step.
Exprs Sgd(Expr var, Expr accum, Expr stat, Expr grad, Expr lr, Expr momentum, Expr dampening,
          Expr decay, Expr nesterov);

Exprs Adagrad(Expr var, Expr accum, Expr grad, Expr lr, Expr update_slots);
Exprs AdagradV2(Expr var, Expr accum, Expr grad, Expr lr, Expr epsilon, Expr update_slots);
Exprs ProximalAdagrad(Expr var, Expr accum, Expr grad, Expr lr, Expr l1, Expr l2);
Exprs AdagradDualAveraging(Expr var, Expr sum, Expr squares, Expr grad, Expr lr, Expr l1, Expr l2,
                           Expr step);
Exprs Adadelta(Expr var, Expr accum, Expr accum_update, Expr grad, Expr lr, Expr rho, Expr epsilon);
Exprs Ftrl(Expr var, Expr accum, Expr linear, Expr grad, Expr lr, Expr l1, Expr l2, Expr lr_power);
Exprs RmsProp(Expr var, Expr square, Expr moment, Expr grad, Expr lr, Expr rho, Expr momentum,
              Expr epsilon);
// Where the gradient is 0, `square` does not decay.
Exprs SparseRmsProp(Expr var, Expr square, Expr moment, Expr grad, Expr lr, Expr rho, Expr momentum,
                    Expr epsilon);
Exprs CenteredRmsProp(Expr var, Expr mean, Expr square, Expr moment, Expr grad, Expr lr, Expr rho,
                      Expr momentum, Expr epsilon);

Exprs Adam(Expr var, Expr m, Expr v, Expr grad, Expr beta1_power, Expr beta2_power, Expr lr,
           Expr beta1, Expr beta2, Expr epsilon, Expr nesterov);
Exprs AdamWeightDecay(Expr var, Expr m, Expr v, Expr grad, Expr lr, Expr beta1, Expr beta2,
                      Expr epsilon, Expr decay);
Exprs Amsgrad(Expr var, Expr m, Expr v, Expr vhat, Expr grad, Expr beta1_power, Expr beta2_power,
              Expr lr, Expr beta1, Expr beta2, Expr epsilon);
Exprs AdaMax(Expr var, Expr m, Expr v, Expr grad, Expr beta1_power, Expr lr, Expr beta1, Expr beta2,
             Expr epsilon);

Exprs AddSign(Expr var, Expr m, Expr grad, Expr lr, Expr alpha, Expr sign_decay, Expr beta);
Exprs PowerSign(Expr var, Expr m, Expr grad, Expr lr, Expr logbase, Expr sign_decay, Expr beta);

}  // namespace opserve::ops::mindspore::update
