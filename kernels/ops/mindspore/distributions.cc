// Draws from distributions whose parameters are tensors, and samplers of classes.
#include <cmath>
#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/distinct.h"
#include "kernels/ops/lib/elementwise.h"
#include "kernels/ops/lib/gradient.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/random.h"
#include "kernels/ops/lib/reduce.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/lib/special.h"
#include "kernels/ops/mindspore/families.h"
#include "kernels/ops/mindspore/index_rules.h"

namespace opserve::ops::mindspore {
namespace {

using enum Opcode;
using enum SpecialFunction;

// In (0, 1).
absl::StatusOr<Expr> Uniform(Expr key, const Dims& shape) {
  RETURN_IF_ERROR(CheckKey(key));
  RETURN_IF_ERROR(ValidateType({DType::kFloat64, shape}));
  return RandomUniform(key, {DType::kFloat64, shape});
}

void VisitDraws(AttrVisitor& v, Dims& shape) {
  v.Required("shape", shape, Integers{{0}},
             "Of the draws for each parameter. The parameters' axes follow these.");
}

// Inverts the distribution, by a binary search around the estimate of Cornish and Fisher.
struct Poisson {
  DType dtype = DType::kInt64;
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype,
               DTypeAmong{{DType::kInt32, DType::kInt64, DType::kFloat16, DType::kFloat32,
                           DType::kFloat64}},
               "The result's.");
    VisitDraws(v, shape);
  }
  absl::StatusOr<Expr> Lower(Expr rate, Expr key) const {
    constexpr int kWindow = 32;
    ASSIGN_OR_RETURN(const Expr u, Uniform(key, Joined({shape, rate.shape()})));
    const Expr mean = Max(rate.Cast(DType::kFloat64), 0), z = Special(kNdtri, {u});
    const Expr estimate = mean + mean.Apply(kSqrt) * z + (z * z - 1) / 6;
    // Above this the estimate's distribution is right within 1e-6, and the search is slow.
    const Expr is_searched = Less(mean, 1e5), searched = WhereElse(is_searched, mean, 0);
    Expr count = Max(WhereElse(is_searched, estimate, 0).Apply(kFloor) - kWindow / 2.0, 0);
    for (int step = kWindow / 2; step > 0; step /= 2) {
      // The chance of fewer than count + step.
      count = count + step * Less(Special(kIgammac, {count + step, searched}), u);
    }
    return Where(is_searched, count, (estimate + 0.5).Apply(kFloor)).Cast(dtype);
  }
};

// Marsaglia and Tsang's method. A round accepts over 95% of its candidates, so one draw in 10^8 has
// none accepted, and takes the last.
struct Gamma {
  Dims shape;

  void Attrs(AttrVisitor& v) { VisitDraws(v, shape); }
  absl::StatusOr<Expr> Lower(Expr alpha, Expr key) const {
    constexpr int64_t kRounds = 6;
    const Dims result = Joined({shape, alpha.shape()});
    RETURN_IF_ERROR(ValidateType({alpha.dtype(), result}));
    ASSIGN_OR_RETURN(const Expr all, Uniform(key, {2 * kRounds, Product(result)}));
    const auto uniform = [&](int64_t row) { return all.Slice(0, row, 1).Reshape(result); };
    const Expr a = alpha.Cast(DType::kFloat64), is_small = Less(a, 1), d = a + is_small - 1.0 / 3;
    const auto candidate = [&](Expr z) {
      const Expr root = Max(1 + z / (9 * d).Apply(kSqrt), 1e-100);
      return root * root * root;
    };
    Expr cube = candidate(Special(kNdtri, {uniform(0)}));
    for (int64_t round = 1; round < kRounds; ++round) {
      const Expr z = Special(kNdtri, {uniform(2 * round)}), v = candidate(z);
      cube =
          Where(Less(uniform(2 * round + 1).Apply(kLog), z * z / 2 + d * (1 - v + v.Apply(kLog))),
                v, cube);
    }
    return WhereElse(Less(0, a), d * cube * uniform(1).Apply(kPow, is_small / a), NAN)
        .Cast(alpha.dtype());
  }
};

struct TruncatedNormal {
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Required("shape", shape, Integers{{0}},
               "The result's. Its first axis counts the distributions.");
  }
  absl::StatusOr<Expr> Lower(Expr mean, Expr stdevs, Expr min, Expr max, Expr key) const {
    if (shape.empty()) return BadAttribute("shape", "must not be empty");
    ASSIGN_OR_RETURN(const Expr u, Uniform(key, shape));
    const DType dtype = mean.dtype();
    for (Expr* parameter : {&mean, &stdevs, &min, &max}) {
      if (parameter->count() != 1)
        RETURN_IF_ERROR(CheckShape("each parameter", *parameter, {shape[0]}, "or hold one value"));
      *parameter = parameter->Cast(DType::kFloat64).AlongAxis(0, u.rank());
    }
    // Mirrored into the lower tail, where small chances keep their digits.
    const Expr scale = Where(Less(mean - min, max - mean), -stdevs, stdevs);
    const Expr low = Min((min - mean) / scale, (max - mean) / scale),
               high = Max((min - mean) / scale, (max - mean) / scale);
    const auto chance_below = [](Expr z) { return (z / -std::numbers::sqrt2).Apply(kErfc) / 2; };
    const Expr chance = chance_below(low) + u * (chance_below(high) - chance_below(low));
    const Expr z = Where(chance, Special(kNdtri, {WhereElse(chance, chance, 0.5)}), high);
    return WhereElse(Less(0, stdevs) * AtMost(min, max), Clamp(mean + z * scale, min, max), NAN)
        .Cast(dtype);
  }
};

struct AnyInts {
  DType dtype = DType::kInt64;
  Dims shape;

  void Attrs(AttrVisitor& v) {
    v.Optional("dtype", dtype,
               DTypeAmong{{DType::kInt32, DType::kInt64, DType::kUint32, DType::kUint64}},
               "The result's.");
    v.Required("shape", shape, Integers{{0}}, "The result's.");
  }
  absl::StatusOr<Expr> Lower(Expr key) const {
    RETURN_IF_ERROR(CheckKey(key));
    RETURN_IF_ERROR(ValidateType({dtype, shape}));
    const Expr words =
        Emit(prim::RandomBits{}, {key}, {DType::kUint32, {2, Product(shape)}}).Cast(DType::kUint64);
    return (words.Slice(0, 0, 1) * 0x1p32 + words.Slice(0, 1, 1)).Reshape(shape).Cast(dtype);
  }
};

struct UniformCandidates {
  int64_t num_true = 1, num_sampled = 1;
  bool unique = true;
  int64_t range_max = 1;
  bool remove_accidental_hits = false;

  void Attrs(AttrVisitor& v) {
    v.Required("num_true", num_true, Integer{1}, "The columns of true_classes.");
    v.Required("num_sampled", num_sampled, Integer{1}, "How many classes to draw.");
    v.Required("unique", unique, Boolean(), "Whether none comes twice.");
    v.Required("range_max", range_max, Integer{1}, "The number of classes.");
    v.Optional("remove_accidental_hits", remove_accidental_hits, Boolean(),
               "Whether true classes are drawn only when no other is left.");
  }
  absl::Status Check() const {
    if (!unique || num_sampled <= range_max) return absl::OkStatus();
    return BadAttribute("num_sampled", "must be at most range_max, {}, for unique classes, got {}",
                        range_max, num_sampled);
  }

  // Where a draw is seldom unwanted, twice as many are sure to hold enough others.
  absl::StatusOr<Expr> DrawFromMany(Expr true_classes, Expr key) const {
    ASSIGN_OR_RETURN(const Expr u, Uniform(key, {2 * num_sampled + 32}));
    const Expr drawn = (u * range_max).Cast(DType::kInt64);
    const Ranked sorted = Sort(drawn, 0);
    Expr is_unwanted =
        unique ? Not(Unpermute(Runs::Of(sorted.values).starts, sorted.positions)) : drawn * 0;
    if (remove_accidental_hits) {
      const Expr hits = Sort(true_classes.Flat().Cast(DType::kInt64), 0).values;
      is_unwanted = is_unwanted + SearchSorted(hits, drawn, /*right=*/true) -
                    SearchSorted(hits, drawn, /*right=*/false);
    }
    return drawn.Gather(Ranking(is_unwanted, num_sampled, /*largest=*/false), 0);
  }

  absl::StatusOr<Expr> Draw(Expr true_classes, Expr key) const {
    if (range_max / 64 > num_sampled + true_classes.count()) return DrawFromMany(true_classes, key);
    ASSIGN_OR_RETURN(const Expr u, Uniform(key, {unique ? range_max : num_sampled}));
    if (!unique && !remove_accidental_hits) return (u * range_max).Cast(DType::kInt64);
    // The slot after the classes takes those that are out of range.
    Expr is_hit = u.Scalar(0).Broadcast({range_max + 1});
    if (remove_accidental_hits) {
      const Expr hits = true_classes.Flat().Cast(DType::kInt64);
      const Expr slots =
          WhereElse(AtMost(0, hits), Min(hits, range_max), static_cast<double>(range_max));
      is_hit = Min(AddAlong(is_hit, 0, slots, u.Scalar(1).Broadcast(slots.shape())), 1);
    }
    is_hit = is_hit.Slice(0, 0, range_max);
    if (unique) return Ranking(u + is_hit, num_sampled, /*largest=*/false);
    const Expr free = range_max - Sum(is_hit, {0});
    return Ranking(is_hit, range_max, /*largest=*/false)
        .Gather((u * WhereElse(free, free, static_cast<double>(range_max))).Cast(DType::kInt64), 0);
  }

  absl::StatusOr<Exprs> Lower(Expr true_classes, Expr key) const {
    RETURN_IF_ERROR(CheckRank("true_classes", true_classes, 2));
    RETURN_IF_ERROR(
        CheckShape("true_classes", true_classes, {true_classes.dim(0), num_true}, "by num_true"));
    ASSIGN_OR_RETURN(const Expr sampled, Draw(true_classes, key));
    const Expr expected = Full(key.builder(), {DType::kFloat32, {}},
                               static_cast<double>(num_sampled) / static_cast<double>(range_max));
    return Exprs{sampled.Cast(true_classes.dtype()), expected.Broadcast(true_classes.shape()),
                 expected.Broadcast(sampled.shape())};
  }
};

}  // namespace

std::vector<OpDef> DistributionOps() {
  constexpr std::string_view kShape = R"({"shape": [2, 3]})";
  const auto parameter = [](std::string_view name, double low, double high) {
    return Within(Shaped({name, Role::kData}, "2"), {low, high, Domain::Edges::kNone});
  };
  return {
      DefineOp({.name = "RandomPoisson",
                .inputs = {Shaped(Exact("rate", NumberDTypes()), "N"), RandomKey()},
                .dtypes = NumberDTypes(),
                .doc = "Poisson draws, for each of the rates. A negative rate counts as 0.",
                .domain = kPositive,
                .call = {"shape", "rate", "key"},
                .constructor = {"seed", "seed2", "dtype"},
                .example = kShape},
               Poisson()),
      DefineOp(
          {.name = "RandomGamma",
           .inputs = {Shaped("alpha", "N"), RandomKey()},
           .dtypes = FloatDTypes(),
           .doc = "Gamma draws of scale 1, for each alpha. They are NaN unless it is positive.",
           .domain = kPositive,
           .call = {"shape", "alpha", "key"},
           .constructor = {"seed", "seed2"},
           .example = kShape},
          Gamma()),
      DefineOp({.name = "ParameterizedTruncatedNormal",
                .inputs = {parameter("mean", 0, 1), parameter("stdevs", 1, 2),
                           parameter("min", -2, 0), parameter("max", 1, 3), RandomKey()},
                .dtypes = FloatDTypes(),
                .doc = "Normal draws between min and max. They are NaN unless stdevs is positive "
                       "and those are in order.",
                .call = {"shape", "mean", "stdevs", "min", "max", "key"},
                .constructor = {"seed", "seed2"},
                .example = kShape},
               TruncatedNormal()),
      DefineOp({.name = "NonDeterministicInts",
                .inputs = {RandomKey()},
                .dtypes = IndexDTypes(),
                .doc = "Uniform draws from all the integers of a dtype.",
                .call = {"shape", "key"},
                .example = kShape},
               AnyInts()),
      DefineOp(
          {.name = "UniformCandidateSampler",
           .inputs = {Indexing(Shaped("true_classes", "N2"), '9'), RandomKey()},
           .dtypes = IndexDTypes(),
           .doc = "Draws classes uniformly. It also gives how often each true class and each drawn "
                  "one is expected, which is num_sampled / range_max.",
           .outputs = {{"sampled_candidates"}, {"true_expected_count"}, {"sampled_expected_count"}},
           .constructor = {"num_true", "num_sampled", "unique", "range_max", "seed",
                           "remove_accidental_hits"},
           .example = R"({"num_true": 2, "num_sampled": 4, "unique": true, "range_max": 9})"},
          UniformCandidates()),
  };
}

}  // namespace opserve::ops::mindspore
