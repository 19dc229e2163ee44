#include "kernels/core/init.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <random>

namespace opserve {
namespace {

// The standard fixes mt19937_64's stream but not its distributions, so these are our own.
class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  double Uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(bits_() >> 11) * 0x1p-53;
  }

  // Marsaglia's polar method, which yields two values at a time.
  double Normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    for (;;) {
      const double u = Uniform(-1, 1), v = Uniform(-1, 1), square = u * u + v * v;
      if (square == 0 || square >= 1) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = v * factor;
      return u * factor;
    }
  }

  // A standard normal within [low, high], by rejection. The proposal suits the interval, so that
  // a narrow one, or one far out in a tail, takes as few tries as any other.
  double TruncatedNormal(double low, double high) {
    if (high < 0) return -TruncatedNormal(-high, -low);
    const double peak = std::max(low, 0.0);
    for (;;) {
      if ((high - low) * std::max(peak, 1.0) <= 2) {
        const double x = Uniform(low, high);
        if (Accept((peak - x) * (peak + x) / 2)) return x;
      } else if (low < 1) {
        if (const double x = Normal(); low <= x && x <= high) return x;
      } else {
        const double excess = -std::log1p(-Uniform(0, 1)) / low;
        if (low + excess <= high && Accept(-excess * excess / 2)) return low + excess;
      }
    }
  }

 private:
  bool Accept(double log_probability) { return Uniform(0, 1) <= std::exp(log_probability); }

  std::mt19937_64 bits_;
  std::optional<double> spare_;
};

using Draw = std::function<double(Random&)>;

template <typename... Args>
absl::Status Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return WithContext(Error(Reason::kInvalidAttribute, format, std::forward<Args>(args)...), "init");
}

absl::Status CheckFields(const Initializer& init, const std::string& kind) {
  static const std::map<std::string_view, std::vector<std::string_view>> kFieldsOfKind = {
      {"arange", {}},
      {"constant", {"value"}},
      {"he_normal", {"negative_slope"}},
      {"he_uniform", {"negative_slope"}},
      {"normal", {"sigma", "mean"}},
      {"one", {}},
      {"ones", {}},
      {"truncated_normal", {"sigma", "mean", "a", "b"}},
      {"uniform", {"scale"}},
      {"xavier_normal", {"gain"}},
      {"xavier_uniform", {"gain"}},
      {"zero", {}},
      {"zeros", {}}};
  const auto allowed = kFieldsOfKind.find(kind);
  if (allowed == kFieldsOfKind.end()) {
    std::vector<std::string_view> kinds;
    kinds.reserve(kFieldsOfKind.size());
    for (const auto& entry : kFieldsOfKind) kinds.push_back(entry.first);
    return Invalid("kind must be one of {}, got {:?}", fmt::join(kinds, ", "), init.kind);
  }
  const std::pair<std::string_view, std::optional<double>> fields[] = {
      {"value", init.value},
      {"sigma", init.sigma},
      {"mean", init.mean},
      {"a", init.a},
      {"b", init.b},
      {"scale", init.scale},
      {"negative_slope", init.negative_slope},
      {"gain", init.gain}};
  for (const auto& [name, value] : fields) {
    if (!value) continue;
    if (std::ranges::count(allowed->second, name) == 0) {
      return Invalid("kind {} has no field {}", kind, name);
    }
    const bool may_be_infinite = name == "a" || name == "b";
    if (name != "value" && (may_be_infinite ? std::isnan(*value) : !std::isfinite(*value))) {
      return Invalid("{} must be finite, got {}", name, *value);
    }
  }
  if (init.sigma.value_or(0) < 0) return Invalid("sigma must not be negative, got {}", *init.sigma);
  return absl::OkStatus();
}

Draw NormalDraw(double mean, double sigma) {
  return [=](Random& random) { return mean + sigma * random.Normal(); };
}

Draw UniformDraw(double bound) {
  return [=](Random& random) { return bound * random.Uniform(-1, 1); };
}

absl::StatusOr<Draw> TruncatedNormalDraw(const Initializer& init) {
  const double mean = init.mean.value_or(0), sigma = init.sigma.value_or(0.01);
  const double a = init.a.value_or(-2), b = init.b.value_or(2);
  if (a >= b) return Invalid("a must be below b, got {} and {}", a, b);
  const double low = (a - mean) / sigma, high = (b - mean) / sigma;
  // The interval is so many deviations away that all of the mass sits on its nearer end.
  if (!(low < high) || low > 1e100 || high < -1e100) return NormalDraw(std::clamp(mean, a, b), 0);
  return [=](Random& random) {
    return std::clamp(mean + sigma * random.TruncatedNormal(low, high), a, b);
  };
}

// The He and Xavier kinds, whose spread follows the shape of a weight.
absl::StatusOr<Draw> FanScaledDraw(const Initializer& init, std::string_view kind,
                                   const TensorType& type) {
  if (type.rank() < 2) return Invalid("kind {} needs rank 2 or more, got {}", kind, type);
  const auto taps = static_cast<double>(Product(absl::MakeConstSpan(type.shape).subspan(2)));
  const double fan_in = static_cast<double>(type.dim(1)) * taps;
  const double fan_out = static_cast<double>(type.dim(0)) * taps;
  const double slope = init.negative_slope.value_or(0);
  const double deviation = kind.starts_with("he")
                               ? std::sqrt(2 / ((1 + slope * slope) * fan_in))
                               : init.gain.value_or(1) * std::sqrt(2 / (fan_in + fan_out));
  return kind.ends_with("normal") ? NormalDraw(0, deviation)
                                  : UniformDraw(std::sqrt(3.0) * deviation);
}

absl::StatusOr<Draw> RandomDraw(const Initializer& init, std::string_view kind,
                                const TensorType& type) {
  if (kind == "normal") return NormalDraw(init.mean.value_or(0), init.sigma.value_or(0.01));
  if (kind == "uniform") return UniformDraw(init.scale.value_or(0.07));
  if (kind == "truncated_normal") return TruncatedNormalDraw(init);
  return FanScaledDraw(init, kind, type);
}

// Integers saturate, where a plain conversion would be undefined.
template <typename T>
T Convert(float value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (!(value > static_cast<float>(Limits::min()))) return Limits::min();
    if (value >= static_cast<float>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

// `fill` is called with a span of the tensor's elements. Complex ones get no imaginary part.
template <typename Fill>
absl::StatusOr<Tensor> Filled(TensorType type, Device& host, Fill fill) {
  ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(std::move(type), host));
  VisitDType(tensor.dtype(), [&]<typename T>(std::type_identity<T>) {
    const std::span<T> reals = tensor.elements<T>(), parts = tensor.AsReal().elements<T>();
    fill(reals);
    for (size_t i = parts.size() - reals.size(); i-- > 0;) {
      parts[2 * i] = reals[i];
      parts[2 * i + 1] = T{};
    }
  });
  return tensor;
}

absl::StatusOr<Tensor> Constant(double value, TensorType type, Device& host) {
  if (!IsRepresentable(value, type.dtype)) {
    return Invalid("value is {}, which {} cannot hold", value, type.dtype);
  }
  return Filled(std::move(type), host, [&]<typename T>(std::span<T> elements) {
    std::ranges::fill(elements, static_cast<T>(value));
  });
}

}  // namespace

absl::StatusOr<Tensor> Initialize(const Initializer& init, TensorType type, Device& host,
                                  const std::function<absl::Status()>& may_go_on) {
  const std::string kind = absl::AsciiStrToLower(init.kind);
  RETURN_IF_ERROR(CheckFields(init, kind));
  if (kind.starts_with("zero")) return Constant(0, std::move(type), host);
  if (kind.starts_with("one")) return Constant(1, std::move(type), host);
  if (kind == "constant") return Constant(init.value.value_or(0), std::move(type), host);
  if (kind == "arange") {
    return Filled(std::move(type), host, []<typename T>(std::span<T> elements) {
      for (size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<T>(i);
    });
  }
  ASSIGN_OR_RETURN(const Draw draw, RandomDraw(init, kind, type));
  Random random(init.seed);
  absl::Status status;
  absl::StatusOr<Tensor> tensor =
      Filled(std::move(type), host, [&]<typename T>(std::span<T> elements) {
        constexpr size_t kDrawsBetweenChecks = 1 << 20;
        for (size_t i = 0; i < elements.size(); ++i) {
          elements[i] = Convert<T>(static_cast<float>(draw(random)));
          if ((i + 1) % kDrawsBetweenChecks != 0 || !may_go_on) continue;
          status = may_go_on();
          if (!status.ok()) return;
        }
      });
  RETURN_IF_ERROR(status);
  return tensor;
}

}  // namespace opserve
