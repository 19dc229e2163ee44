// The gradient of every op, and the gradient of that, agree with finite differences in float64. The
// calls are the fuzzer's, so they come from each op's schema.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "client/cli/fuzz/recipes.h"
#include "opserve/client.h"
#include "tests/e2e/server_process.h"

namespace opserve::fuzz {
namespace {

using client::Array;
using Arrays = std::vector<Array>;

constexpr double kStep = 1e-6, kTolerance = 1e-6;
constexpr int kCallsPerOp = 6, kSecondOrderCalls = 2, kLeastDraws = 20, kMaxDraws = 300;

// Why an op cannot pass.
const std::map<std::string_view, std::string_view>& Exceptions() {
  static const std::map<std::string_view, std::string_view> reasons = {
      {"Cholesky", "it reads one triangle, and its gradient is symmetric, as PyTorch's is"},
      {"FakeQuantPerChannel", "it passes the gradient straight through its rounding"},
      {"FakeQuantPerLayer", "it passes the gradient straight through its rounding"},
      {"FloatStatus", "it gives a flag, as float32"},
      {"Geqrf", "MindSpore has no gradient for it"},
      {"Qr", "MindSpore has no gradient for it"},
      {"ResizeArea", "it gives float32, and MindSpore has no gradient for it"},
      {"StopGradient", "that is its purpose"},
      {"onnx.DequantizeLinear", "its scales are never float64"},
      {"onnx.DynamicQuantizeLinear", "its scales are never float64"},
      {"onnx.microsoft.DynamicQuantizeMatMul", "its scales are never float64"},
      {"onnx.microsoft.GatherBlockQuantized", "its scales are never float64"},
      {"onnx.microsoft.MatMulIntegerToFloat", "its scales are never float64"},
      {"onnx.microsoft.QAttention", "its scales are never float64"},
      {"onnx.microsoft.QEmbedLayerNormalization", "its scales are never float64"},
      {"onnx.microsoft.QGemm", "its scales are never float64"},
      {"onnx.microsoft.DynamicQuantizeLSTM", "it rounds its operands, and takes only float32"},
  };
  return reasons;
}

// A complex number counts as its two parts.
bool IsReal(const Array& array) {
  return array.type().dtype == client::DType::kFloat64 ||
         array.type().dtype == client::DType::kComplex128;
}
bool IsAnyFloat(const Array& array) { return array.type().dtype >= client::DType::kFloat16; }

std::vector<int64_t> PositionsOfReals(const Arrays& arrays) {
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < std::ssize(arrays); ++i) {
    if (IsReal(arrays[i]) && !arrays[i].bytes().empty()) positions.push_back(i);
  }
  return positions;
}

bool AreFinite(const Arrays& arrays) {
  return std::ranges::all_of(arrays, [](const Array& array) {
    return std::ranges::all_of(array.ToDoubles(), [](double x) { return std::isfinite(x); });
  });
}

// Adds up products, and their magnitudes.
struct Dot {
  void Add(const Array& a, const Array& b) {
    const std::vector<double> left = a.ToDoubles(), right = b.ToDoubles();
    for (size_t i = 0; i < left.size(); ++i) {
      const double product = left[i] * right[i];
      sum += product;
      magnitude += std::abs(product);
    }
  }

  double sum = 0, magnitude = 0;
};

Array Plus(const Array& x, double factor, const Array& other) {
  std::vector<double> values = x.ToDoubles();
  const std::vector<double> terms = other.ToDoubles();
  for (size_t i = 0; i < values.size(); ++i) values[i] += factor * terms[i];
  return Array::FromDoubles(x.type(), values);
}

struct Function {
  std::string op;
  client::Attrs attrs;
  Arrays inputs;
  int output_count;

  std::string Describe() const {
    std::string text = op + "(";
    for (const Array& input : inputs) text += ToString(input.type()) + " ";
    for (const auto& [name, attr] : attrs) text += name + "=" + Describe(attr) + " ";
    return text + ")";
  }

  static std::string Describe(const client::Attr& attr) {
    const auto describe = []<typename T>(const T& value) {
      if constexpr (std::is_same_v<T, client::Attr::List>) {
        std::string items;
        for (const client::Attr& item : value) items += Describe(item) + ",";
        return "[" + items + "]";
      } else {
        return fmt::format("{}", value);
      }
    };
    return std::visit(describe, attr.value());
  }
};

// From the least informative on.
enum class Verdict {
  kIllegal,
  kNoFloats,  // None goes in, or none comes out.
  kUnusable,  // The floats are not float64, or the op is not smooth at them.
  kAgrees,
  kDiffers,
};

class Checker {
 public:
  Checker(const client::Client& client, uint64_t seed) : client_(client), random_(seed) {}

  std::mt19937_64& random() { return random_; }
  const std::string& why() const { return why_; }

  // Compares the two along one random direction of all inputs, for one random cotangent. Then it
  // does the same for that gradient, as far as `order`.
  Verdict Check(Function f, int order) {
    const std::optional<Arrays> y = RunInsideDomain(f);
    if (!y) return Verdict::kIllegal;
    if (std::ranges::none_of(f.inputs, IsAnyFloat) || std::ranges::none_of(*y, IsAnyFloat)) {
      return Verdict::kNoFloats;
    }
    const std::vector<int64_t> wrt = PositionsOfReals(f.inputs), of = PositionsOfReals(*y);
    if (wrt.empty() || of.empty()) return Unusable(f, "has no float64 on one side");
    if (!AreFinite(*y)) return Unusable(f, "is not finite");

    Function above = f, below = f;
    Function vjp{"Vjp",
                 {{"op", f.op}, {"outputs", f.output_count}, {"of", of}, {"wrt", wrt}},
                 f.inputs,
                 static_cast<int>(wrt.size())};
    for (const auto& [name, attr] : f.attrs) vjp.attrs["op." + name] = attr;
    Arrays directions;
    for (const int64_t i : wrt) {
      const Array& direction = directions.emplace_back(RandomLike(f.inputs[i]));
      above.inputs[i] = Plus(f.inputs[i], kStep, direction);
      below.inputs[i] = Plus(f.inputs[i], -kStep, direction);
    }
    const std::optional<Arrays> higher = Run(above), lower = Run(below);
    if (!higher || !lower) return Unusable(f, "is refused nearby");

    Dot rise, fall, exact;
    for (const int64_t i : of) {
      const Array& at = (*y)[i];
      if ((*higher)[i].type() != at.type() || (*lower)[i].type() != at.type()) {
        return Unusable(f, "has another shape nearby");
      }
      const Array& cotangent = vjp.inputs.emplace_back(RandomLike(at));
      rise.Add(cotangent, Plus((*higher)[i], -1, at));
      fall.Add(cotangent, Plus(at, -1, (*lower)[i]));
    }
    // A kink within the step moves the central difference by half as much as this.
    const double bend = std::abs(rise.sum - fall.sum) / kStep;
    const double scale = rise.magnitude / kStep + 0.1;
    if (!(bend < 1e-4 * scale)) return Unusable(f, "is not smooth");

    const std::optional<Arrays> gradients = Run(vjp);
    if (!gradients) return Verdict::kDiffers;
    for (size_t i = 0; i < wrt.size(); ++i) exact.Add((*gradients)[i], directions[i]);
    const double central = (rise.sum + fall.sum) / (2 * kStep);
    if (!(std::abs(exact.sum - central) <= kTolerance * scale + bend)) {
      why_ = fmt::format("{} has the slope {}, but Vjp gives {}", f.Describe(), central, exact.sum);
      return Verdict::kDiffers;
    }
    return order > 1 ? Check(vjp, order - 1) : Verdict::kAgrees;
  }

 private:
  Verdict Unusable(const Function& f, std::string_view reason) {
    why_ = fmt::format("{} {}", f.Describe(), reason);
    return Verdict::kUnusable;
  }

  Array RandomLike(const Array& array) {
    std::vector<double> values = array.ToDoubles();
    for (double& value : values) value = 2 * Uniform(random_) - 1;
    return Array::FromDoubles(array.type(), values);
  }

  std::optional<Arrays> Run(Function& f) {
    try {
      Arrays outputs;
      for (const client::Tensor& output :
           client_.CallMany(f.op, {f.inputs.begin(), f.inputs.end()}, f.output_count, f.attrs)) {
        outputs.push_back(output.Download());
      }
      return outputs;
    } catch (const client::Error& error) {
      why_ = fmt::format("{}: {}", f.Describe(), error.what());
      if (error.code() != client::Code::kInvalidArgument &&
          error.code() != client::Code::kUnimplemented) {
        throw std::runtime_error(why_);
      }
      const std::optional<int> count = OutputCountFrom(error.what());
      if (!count) return std::nullopt;
      f.output_count = *count;
      return Run(f);
    }
  }

  // An op's domain is where back ends agree, which may be on NaN. This then moves the inputs to
  // between 0 and 1, as for Asin, and then above 1, as for Acosh.
  std::optional<Arrays> RunInsideDomain(Function& f) {
    std::optional<Arrays> y = Run(f);
    for (const double lowest : {0.1, 1.1}) {
      if (!y || AreFinite(*y)) break;
      for (const int64_t i : PositionsOfReals(f.inputs)) {
        std::vector<double> values = f.inputs[i].ToDoubles();
        for (double& value : values) value = lowest + 0.8 * Uniform(random_);
        f.inputs[i] = Array::FromDoubles(f.inputs[i].type(), values);
      }
      y = Run(f);
    }
    return y;
  }

  const client::Client& client_;
  std::mt19937_64 random_;
  std::string why_;
};

// Those of the most precise real and complex numbers that it takes.
std::vector<DType> DTypesToCheck(const client::OpInfo& op) {
  const auto takes = [&](DType dtype) { return std::ranges::count(op.dtypes, NameOf(dtype)) > 0; };
  std::vector<DType> dtypes;
  if (takes(DType::kFloat32)) dtypes = {DType::kFloat32};
  if (takes(DType::kFloat64)) dtypes = {DType::kFloat64};
  if (takes(DType::kComplex128)) dtypes.push_back(DType::kComplex128);
  return dtypes.empty() ? std::vector{DTypeNamed(op.dtypes[0]).value_or(DType::kFloat64)} : dtypes;
}

Function Draw(const client::OpInfo& op, DType dtype, std::mt19937_64& random) {
  const uint64_t value_seed = random();
  Draft draft(Choices(random), op, {dtype}, value_seed, Manner::kPlain);
  FindRecipe(op)(draft);
  const Call call = draft.Finish();
  Function f{call.op, call.attrs, {}, call.output_count};
  for (const Call::Operand& operand : call.operands) f.inputs.push_back(operand.value);
  return f;
}

// The most informative verdict, which is kAgrees only if enough calls do.
Verdict CheckOp(Checker& checker, const client::OpInfo& op, DType dtype) {
  std::map<Verdict, int> counts;
  for (int draws = 0;
       draws < kMaxDraws && (draws < kLeastDraws || counts[Verdict::kNoFloats] < draws); ++draws) {
    const int order = counts[Verdict::kAgrees] < kSecondOrderCalls ? 2 : 1;
    const Verdict verdict = checker.Check(Draw(op, dtype, checker.random()), order);
    const int count = ++counts[verdict];
    if (verdict == Verdict::kDiffers || (verdict == Verdict::kAgrees && count == kCallsPerOp)) {
      return verdict;
    }
  }
  if (counts[Verdict::kAgrees] + counts[Verdict::kUnusable] > 0) return Verdict::kUnusable;
  return counts[Verdict::kNoFloats] > 0 ? Verdict::kNoFloats : Verdict::kIllegal;
}

TEST(FiniteDifferencesTest, EveryDifferentiableOpAgreesToSecondOrder) {
  const ServerProcess server({.flags = {"--backend", "cpu", "--threads", "1"}});
  const client::Client client(server.address(), {.defaults = {.seed = 1}});
  std::map<Verdict, int> counts;
  for (const client::OpInfo& op : client.Ops()) {
    if (RunsOtherOps(op)) continue;
    SCOPED_TRACE(op.name);
    ASSERT_NE(FindRecipe(op), nullptr);
    std::seed_seq name(op.name.begin(), op.name.end());
    Checker checker(client, std::mt19937_64(name)());
    for (const DType dtype : DTypesToCheck(op)) {
      const Verdict verdict = CheckOp(checker, op, dtype);
      ++counts[verdict];
      const bool passes = verdict == Verdict::kAgrees || verdict == Verdict::kNoFloats;
      if (const auto exception = Exceptions().find(op.name); exception != Exceptions().end()) {
        EXPECT_FALSE(passes) << "it is excepted because " << exception->second;
      } else {
        EXPECT_TRUE(passes) << checker.why();
      }
    }
  }
  fmt::print(
      "{} pairs of an op and a dtype agree, {} have no float on one side, and {} ops are "
      "excepted\n",
      counts[Verdict::kAgrees], counts[Verdict::kNoFloats], Exceptions().size());
  EXPECT_GT(counts[Verdict::kAgrees], 3 * counts[Verdict::kNoFloats]);
}

}  // namespace
}  // namespace opserve::fuzz
