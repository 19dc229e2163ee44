#include "kernels/ops/mindspore/update_rules.h"

#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/operands.h"

namespace opserve::ops::mindspore::update {
namespace {

using enum Opcode;

bool IsSet(Expr flag) { return Literal(flag) != 0; }

Expr Sqrt(Expr x) { return x.Apply(kSqrt); }

Expr MovingAverage(Expr average, Expr value, Expr decay) {
  return decay * average + (1 - decay) * value;
}

// Moves x toward 0, by a distance that counts only if it is positive.
Expr Shrink(Expr x, Expr distance) { return Sign(x) * Max(x.Apply(kAbs) - Max(distance, 0), 0); }

Expr AdamStep(Expr m, Expr v, Expr beta1_power, Expr beta2_power, Expr lr, Expr epsilon) {
  return lr * Sqrt(1 - beta2_power) / (1 - beta1_power) * m / (Sqrt(v) + epsilon);
}

}  // namespace

Exprs GradientDescent(Expr var, Expr grad, Expr lr) { return {var - lr * grad}; }

Exprs ProximalGradientDescent(Expr var, Expr grad, Expr lr, Expr l1, Expr l2) {
  return {Shrink(var - lr * grad, lr * l1) / (1 + lr * l2)};
}

Exprs Momentum(Expr var, Expr accum, Expr grad, Expr lr, Expr momentum, Expr nesterov) {
  accum = accum * momentum + grad;
  return {var - lr * (IsSet(nesterov) ? grad + accum * momentum : accum), accum};
}

Exprs ScaledMomentum(Expr var, Expr accum, Expr grad, Expr lr, Expr momentum, Expr nesterov,
                     Expr scale) {
  return Momentum(var, accum, Literal(scale) == 1 ? grad : grad * scale, lr, momentum, nesterov);
}

Exprs KerasMomentum(Expr var, Expr accum, Expr grad, Expr lr, Expr momentum, Expr nesterov) {
  accum = accum * momentum - grad * lr;
  return {var + (IsSet(nesterov) ? accum * momentum - grad * lr : accum), accum};
}

Exprs Sgd(Expr var, Expr accum, Expr stat, Expr grad, Expr lr, Expr momentum, Expr dampening,
          Expr decay, Expr nesterov) {
  if (IsSet(decay)) grad = grad + var * decay;
  const Expr has_momentum = Less(0, momentum), is_first = Less(0, stat);
  const Expr next = Where(is_first, grad, accum * momentum + (1 - dampening) * grad);
  const Expr step = Where(has_momentum, IsSet(nesterov) ? grad + next * momentum : next, grad);
  return {var - lr * step, Where(has_momentum, next, accum),
          WhereElse(Not(has_momentum * is_first), stat, 0)};
}

Exprs Adagrad(Expr var, Expr accum, Expr grad, Expr lr, Expr update_slots) {
  return AdagradV2(var, accum, grad, lr, var.Scalar(0), update_slots);
}

Exprs AdagradV2(Expr var, Expr accum, Expr grad, Expr lr, Expr epsilon, Expr update_slots) {
  if (IsSet(update_slots)) accum = accum + grad * grad;
  return {var - lr * grad / Sqrt(accum + epsilon), accum};
}

Exprs ProximalAdagrad(Expr var, Expr accum, Expr grad, Expr lr, Expr l1, Expr l2) {
  accum = accum + grad * grad;
  return {ProximalGradientDescent(var, grad, lr / Sqrt(accum), l1, l2)[0], accum};
}

Exprs AdagradDualAveraging(Expr /*var*/, Expr sum, Expr squares, Expr grad, Expr lr, Expr l1,
                           Expr l2, Expr step) {
  sum = sum + grad;
  squares = squares + grad * grad;
  return {-lr * Shrink(sum, l1 * step) / (l2 * step * lr + Sqrt(squares)), sum, squares};
}

Exprs Adadelta(Expr var, Expr accum, Expr accum_update, Expr grad, Expr lr, Expr rho,
               Expr epsilon) {
  accum = MovingAverage(accum, grad * grad, rho);
  const Expr step = Sqrt(accum_update + epsilon) * grad / Sqrt(accum + epsilon);
  return {var - lr * step, accum, MovingAverage(accum_update, step * step, rho)};
}

Exprs Ftrl(Expr var, Expr accum, Expr linear, Expr grad, Expr lr, Expr l1, Expr l2, Expr lr_power) {
  const Expr next = accum + grad * grad, power = next.Apply(kPow, -lr_power);
  linear = linear + (grad - (power - accum.Apply(kPow, -lr_power)) / lr * var);
  const Expr is_active = Not(AtMost(linear.Apply(kAbs), l1));
  return {WhereElse(is_active, (l1 * Sign(linear) - linear) / (power / lr + 2 * l2), 0), next,
          linear};
}

Exprs RmsProp(Expr var, Expr square, Expr moment, Expr grad, Expr lr, Expr rho, Expr momentum,
              Expr epsilon) {
  square = MovingAverage(square, grad * grad, rho);
  moment = momentum * moment + lr * grad / Sqrt(square + epsilon);
  return {var - moment, square, moment};
}

Exprs SparseRmsProp(Expr var, Expr square, Expr moment, Expr grad, Expr lr, Expr rho, Expr momentum,
                    Expr epsilon) {
  return RmsProp(var, square, moment, grad, lr, WhereElse(grad, rho, 1), momentum, epsilon);
}

Exprs CenteredRmsProp(Expr var, Expr mean, Expr square, Expr moment, Expr grad, Expr lr, Expr rho,
                      Expr momentum, Expr epsilon) {
  mean = MovingAverage(mean, grad, rho);
  Exprs next = RmsProp(var, square, moment, grad, lr, rho, momentum, epsilon - mean * mean);
  next.insert(next.begin() + 1, mean);
  return next;
}

Exprs Adam(Expr var, Expr m, Expr v, Expr grad, Expr beta1_power, Expr beta2_power, Expr lr,
           Expr beta1, Expr beta2, Expr epsilon, Expr nesterov) {
  m = MovingAverage(m, grad, beta1);
  v = MovingAverage(v, grad * grad, beta2);
  const Expr direction = IsSet(nesterov) ? MovingAverage(m, grad, beta1) : m;
  return {var - AdamStep(direction, v, beta1_power, beta2_power, lr, epsilon), m, v};
}

Exprs AdamWeightDecay(Expr var, Expr m, Expr v, Expr grad, Expr lr, Expr beta1, Expr beta2,
                      Expr epsilon, Expr decay) {
  m = MovingAverage(m, grad, beta1);
  v = MovingAverage(v, grad * grad, beta2);
  return {var - lr * (m / (Sqrt(v) + epsilon) + decay * var), m, v};
}

Exprs Amsgrad(Expr var, Expr m, Expr v, Expr vhat, Expr grad, Expr beta1_power, Expr beta2_power,
              Expr lr, Expr beta1, Expr beta2, Expr epsilon) {
  m = MovingAverage(m, grad, beta1);
  v = MovingAverage(v, grad * grad, beta2);
  vhat = Max(vhat, v);
  return {var - AdamStep(m, vhat, beta1_power, beta2_power, lr, epsilon), m, v, vhat};
}

Exprs AdaMax(Expr var, Expr m, Expr v, Expr grad, Expr beta1_power, Expr lr, Expr beta1, Expr beta2,
             Expr epsilon) {
  m = MovingAverage(m, grad, beta1);
  v = Max(beta2 * v, grad.Apply(kAbs));
  return {var - lr / (1 - beta1_power) * m / (v + epsilon), m, v};
}

Exprs AddSign(Expr var, Expr m, Expr grad, Expr lr, Expr alpha, Expr sign_decay, Expr beta) {
  m = MovingAverage(m, grad, beta);
  return {var - lr * (alpha + sign_decay * Sign(grad) * Sign(m)) * grad, m};
}

Exprs PowerSign(Expr var, Expr m, Expr grad, Expr lr, Expr logbase, Expr sign_decay, Expr beta) {
  m = MovingAverage(m, grad, beta);
  return {var - lr * (logbase * sign_decay * Sign(grad) * Sign(m)).Apply(kExp) * grad, m};
}

}  // namespace opserve::ops::mindspore::update
