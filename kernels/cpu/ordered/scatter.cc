// The output is cut into pieces, and a thread applies to its piece all the updates that fall in it.
// So every element gets its updates in their order.
#include "kernels/cpu/ordered/scatter.h"

#include <algorithm>

#include "kernels/cpu/copy/strided_copy.h"

namespace opserve::cpu {
namespace {

using prim::Reduction;

// Threads share the columns where each gets this much of a row, and otherwise the rows.
constexpr int64_t kMinStripBytes = 256;

struct Piece {
  int64_t first_row, end_row, first_column, end_column;
};

struct ScatterShape {
  int64_t rows, columns, updates;
};

template <Reduction kReduction, typename T>
T Combine(T a, T b) {
  // Integers wrap. A float's sum or product in float64 rounds as if it were exact.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  switch (kReduction) {
    case Reduction::kMin: return a < b || a != a ? a : b;
    case Reduction::kMax: return a > b || a != a ? a : b;
    case Reduction::kProd: return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
    default: return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  }
}

template <typename T>
T Replace(T /*old*/, T update) {
  return update;
}

template <typename T, T (*kCombine)(T, T)>
void UpdatePiece(const ScatterShape shape, const Piece piece, const KernelArgs& args) {
  const int64_t* indices = args.input<int64_t>(1);
  const T* update = args.input<T>(2);
  T* output = args.output_as<T>();
  for (int64_t i = 0; i < shape.updates; ++i, update += shape.columns) {
    if (indices[i] < piece.first_row || indices[i] >= piece.end_row) continue;
    if (shape.columns == 1) {
      output[indices[i]] = kCombine(output[indices[i]], *update);
      continue;
    }
    T* row = output + indices[i] * shape.columns;
    for (int64_t column = piece.first_column; column < piece.end_column; ++column) {
      row[column] = kCombine(row[column], update[column]);
    }
  }
}

auto UpdaterFor(std::optional<Reduction> reduction, DType dtype) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    if (!reduction) return UpdatePiece<T, Replace<T>>;
    switch (*reduction) {
      case Reduction::kMin: return UpdatePiece<T, Combine<Reduction::kMin, T>>;
      case Reduction::kMax: return UpdatePiece<T, Combine<Reduction::kMax, T>>;
      case Reduction::kProd: return UpdatePiece<T, Combine<Reduction::kProd, T>>;
      default: return UpdatePiece<T, Combine<Reduction::kSum, T>>;
    }
  });
}

std::vector<Piece> CutInto(int64_t count, const ScatterShape& shape, int64_t element_bytes) {
  const int64_t strips =
      std::clamp<int64_t>(shape.columns * element_bytes / kMinStripBytes, 1, count);
  const int64_t width = CeilDiv(shape.columns, strips),
                height = CeilDiv(shape.rows, count / strips);
  std::vector<Piece> pieces;
  for (int64_t row = 0; row < shape.rows; row += height) {
    for (int64_t column = 0; column < shape.columns; column += width) {
      pieces.push_back({row, std::min(row + height, shape.rows), column,
                        std::min(column + width, shape.columns)});
    }
  }
  return pieces;
}

}  // namespace

KernelOr PrepareScatter(const KernelRequest& request, ThreadPool& pool) {
  KernelSpec spec = KernelSpec::RowMajor("scatter", request);
  spec.inputs[0].layout = request.inputs[0];
  const DType dtype = spec.output.dtype;
  const ScatterShape shape{spec.output.dim(0), spec.output.dim(1), request.inputs[1].dim(0)};
  const StridedCopy copy(request.inputs[0], spec.output);
  const auto update = UpdaterFor(std::get<prim::Scatter>(request.primitive).reduction, dtype);
  const std::vector<Piece> pieces = CutInto(pool.thread_count(), shape, ByteSize(dtype));
  const double piece_cost =
      static_cast<double>(shape.updates * shape.columns) / static_cast<double>(pieces.size());
  return MakeKernel(std::move(spec), [=, &pool](const KernelArgs& args, Stream&) {
    pool.ParallelFor(copy.piece_count(), copy.piece_cost(), [&](int64_t begin, int64_t end, int) {
      copy.Run(args.inputs[0], args.output, begin, end);
    });
    pool.ParallelFor(std::ssize(pieces), piece_cost, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) update(shape, pieces[i], args);
    });
    return absl::OkStatus();
  });
}

}  // namespace opserve::cpu
