// The output is cut into pieces, and a thread applies to its piece all the updates that fall in it.
// So every element gets its updates in their order.
#include "kernels/cpu/ordered/scatter.h"

#include <algorithm>

#include "kernels/backend/yield_point.h"
#include "kernels/cpu/copy/strided_copy.h"

namespace opserve::cpu {
namespace {

using prim::Reduction;

// Threads share the columns where each gets this much of a row, and otherwise the rows.
constexpr int64_t kMinStripBytes = 256;
constexpr int64_t kEntriesPerYield = 256;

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

template <typename T>
void MultiplyPiece(const ScatterShape shape, const Piece piece, const KernelArgs& args) {
  const int64_t *sources = args.input<int64_t>(1), *targets = args.input<int64_t>(2);
  const int64_t width = piece.end_column - piece.first_column;
  const T* dense = args.input<T>(0) + piece.first_column;
  T* output = args.output_as<T>() + piece.first_column;
  for (int64_t row = piece.first_row; row < piece.end_row; ++row)
    std::fill_n(output + row * shape.columns, width, T{0});
  for (int64_t i = 0; i < shape.updates; ++i) {
    if (i % kEntriesPerYield == 0 && !Yield()) return;
    if (targets[i] < piece.first_row || targets[i] >= piece.end_row) continue;
    const T value = args.input<T>(3)[i], *from = dense + sources[i] * shape.columns;
    T* row = output + targets[i] * shape.columns;
    for (int64_t column = 0; column < width; ++column) {
      row[column] =
          Combine<Reduction::kSum>(row[column], Combine<Reduction::kProd>(value, from[column]));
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

KernelOr PrepareSparseProduct(const KernelRequest& request, ThreadPool& pool) {
  const DType dtype = request.output.dtype;
  const ScatterShape shape{request.output.dim(0), request.output.dim(1), request.inputs[1].dim(0)};
  const auto multiply =
      VisitDType(dtype, []<typename T>(std::type_identity<T>) { return MultiplyPiece<T>; });
  const std::vector<Piece> pieces = CutInto(pool.thread_count(), shape, ByteSize(dtype));
  const double cost =
      static_cast<double>(shape.updates + shape.rows) * static_cast<double>(shape.columns);
  return MakeKernel(
      KernelSpec::RowMajor("sparse product", request), [=, &pool](const KernelArgs& args, Stream&) {
        pool.ParallelFor(std::ssize(pieces), cost / static_cast<double>(pieces.size()),
                         [&](int64_t begin, int64_t end, int) {
                           for (int64_t i = begin; i < end; ++i) multiply(shape, pieces[i], args);
                         });
        return absl::OkStatus();
      });
}

}  // namespace opserve::cpu
