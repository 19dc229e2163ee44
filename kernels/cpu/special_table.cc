// A function is fitted once, by a polynomial on each of many short pieces of float32's range. The
// fit is checked against the function, which is still called wherever the fit would not do.
#include "kernels/cpu/special_table.h"

#include <absl/base/call_once.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/backend/special_functions.h"

namespace opserve::cpu {
namespace {

constexpr int kTerms = 7;
// A piece is the floats that share all bits but these.
constexpr int kPieceBits = 18;
// Of each sign, the table holds the magnitudes from 2^-20 to 2^12.
constexpr uint32_t kFirstPiece = std::bit_cast<uint32_t>(0x1p-20f) >> kPieceBits;
constexpr uint32_t kPieces = (std::bit_cast<uint32_t>(0x1p12f) >> kPieceBits) - kFirstPiece;

// A polynomial in t, which runs from -1 to 1 over the piece.
struct alignas(64) Piece {
  static Piece Fit(SpecialFunction function, double start, double end);

  double At(double t) const {
    const double square = t * t;
    const auto& c = coefficients;
    return c[0] + c[1] * t + square * (c[2] + c[3] * t) +
           square * square * (c[4] + c[5] * t + c[6] * square);
  }

  std::array<double, kTerms> coefficients{};
  // The fit's error would show in the last place of a smaller result, as next to a zero or a pole.
  double least = INFINITY;
};

// Interpolates at Chebyshev's nodes, between which the error is largest.
Piece Piece::Fit(SpecialFunction function, double start, double end) {
  static const auto cosines = [] {
    std::array<double, 2 * kTerms + 1> all;
    for (size_t i = 0; i < all.size(); ++i)
      all[i] = std::cos(std::numbers::pi * static_cast<double>(i) / (2 * kTerms));
    return all;
  }();
  const auto node = [](int i) { return cosines[2 * i + 1]; };
  const auto exact = [&](double t) {
    return ApplySpecial(function, std::lerp(start, end, (t + 1) / 2));
  };
  Piece piece;
  auto& c = piece.coefficients;
  for (int i = 0; i < kTerms; ++i) c[i] = exact(node(i));
  // Newton's divided differences, and from those the coefficients of the powers.
  for (int order = 1; order < kTerms; ++order) {
    for (int i = kTerms - 1; i >= order; --i)
      c[i] = (c[i] - c[i - 1]) / (node(i) - node(i - order));
  }
  for (int order = kTerms - 2; order >= 0; --order) {
    for (int i = order; i < kTerms - 1; ++i) c[i] -= node(order) * c[i + 1];
  }
  piece.least = 0;
  for (size_t i = 0; i < cosines.size(); i += 2) {
    const double want = exact(cosines[i]), got = piece.At(cosines[i]);
    if (std::isnan(want) && std::isnan(got)) continue;  // Outside the function's domain.
    if (!std::isfinite(want - got)) return {};
    piece.least = std::max(piece.least, 0x1p27 * std::abs(want - got));
  }
  return piece;
}

class Table {
 public:
  static const Table& Of(SpecialFunction function) {
    static std::array<absl::once_flag, kSpecialFunctionNames.size()> flags;
    static std::array<const Table*, kSpecialFunctionNames.size()> tables;
    const auto number = static_cast<size_t>(function);
    absl::call_once(flags[number], [&] { tables[number] = new Table(function); });
    return *tables[number];
  }

  float At(float x) const {
    const auto bits = std::bit_cast<uint32_t>(x);
    const uint32_t number = ((bits & INT32_MAX) >> kPieceBits) - kFirstPiece;
    if (number < kPieces) [[likely]] {
      const Piece& piece = pieces_[bits >> 31][number];
      const auto offset = static_cast<int32_t>(bits % (1 << kPieceBits));
      const double y = piece.At(offset * (2.0 / (1 << kPieceBits)) - 1);
      if (!(std::abs(y) < piece.least)) [[likely]]
        return static_cast<float>(y);
    }
    return static_cast<float>(ApplySpecial(function_, x));
  }

 private:
  explicit Table(SpecialFunction function) : function_(function) {
    for (uint32_t number = 0; number < kPieces; ++number) {
      const auto start = std::bit_cast<float>((kFirstPiece + number) << kPieceBits);
      const auto end = std::bit_cast<float>((kFirstPiece + number + 1) << kPieceBits);
      pieces_[0][number] = Piece::Fit(function, start, end);
      pieces_[1][number] = Piece::Fit(function, -start, -end);
    }
  }

  SpecialFunction function_;
  std::array<std::array<Piece, kPieces>, 2> pieces_;  // By sign.
};

}  // namespace

KernelOr PrepareRoundedSpecial(const KernelRequest& request, ThreadPool& pool) {
  const Table& table = Table::Of(
      static_cast<SpecialFunction>(std::get<prim::Composite>(request.primitive).attributes[0]));
  const int64_t count = request.output.element_count();
  return MakeKernel(KernelSpec::RowMajor("piecewise fit", request),
                    [count, &table, &pool](const KernelArgs& args, Stream&) {
                      pool.ParallelFor(count, 3, [&](int64_t begin, int64_t end, int) {
                        std::transform(args.input<float>(0) + begin, args.input<float>(0) + end,
                                       args.output_as<float>() + begin,
                                       [&table](float x) { return table.At(x); });
                      });
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
