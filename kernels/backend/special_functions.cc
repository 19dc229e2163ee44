#include "kernels/backend/special_functions.h"

#include "kernels/backend/special_functions-inl.h"

namespace opserve {

double ApplySpecial(SpecialFunction function, double x) {
  return special::Evaluate(function, x, x, x);
}

void ApplySpecial(SpecialFunction function, const KernelArgs& args, int64_t begin, int64_t end) {
  const size_t last = args.inputs.size() - 1;
  const auto *a = args.input<double>(0), *b = args.input<double>(std::min<size_t>(1, last));
  const auto* c = args.input<double>(last);
  for (int64_t i = begin; i < end; ++i) {
    args.output_as<double>()[i] = special::Evaluate(function, a[i], b[i], c[i]);
  }
}

}  // namespace opserve
