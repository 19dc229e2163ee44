// The domain is cut into tiles, in the memory order of the largest input. Each tile is computed
// and folded along whichever of its two directions is reduced. The tiles that make up one tile of
// the output, its terms, are then combined pairwise.
#include "kernels/cpu/program/reduce.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/backend/combiner.h"
#include "kernels/backend/yield_point.h"
#include "kernels/cpu/program/evaluator.h"

namespace opserve::cpu {
namespace {

// With fewer output tiles than this, their terms are split into parts that threads can share.
constexpr int64_t kEnoughTasks = 64;
constexpr int64_t kTermsPerYield = 4096;
constexpr double kMinPartNanoseconds = 5'000;

// Combines arrays as a binary counter carries, so that rounding errors grow with the logarithm of
// their number.
class Cascade {
 public:
  static int BufferCount(int64_t terms) { return std::bit_width(static_cast<uint64_t>(terms)) + 2; }

  Cascade(Loop combine, std::byte* buffers, int buffer_count, int64_t buffer_bytes)
      : combine_(combine) {
    for (int i = 0; i < buffer_count; ++i) buffers_[i] = buffers + i * buffer_bytes;
  }

  void Start(int64_t count) {
    count_ = std::max(count, kBlock);
    depth_ = 0;
    terms_ = 0;
  }

  // Where the next term may be put.
  std::byte* spare() const { return buffers_[depth_]; }

  // `term` is spare(), or stays valid until the total has been used.
  void Add(const std::byte* term) {
    values_[depth_++] = term;
    for (int carries = std::countr_zero(++terms_); carries > 0; --carries) Merge();
  }

  const std::byte* Total() {
    while (depth_ > 1) Merge();
    return values_[0];
  }

  // Replaces the total with `loop(total, operand)`.
  void Transform(Loop loop, Operand operand) {
    const Operand total{Total()};
    loop(total, operand, spare(), count_);
    KeepSpareAt(0);
  }

 private:
  void Merge() {
    combine_({values_[depth_ - 2]}, {values_[depth_ - 1]}, spare(), count_);
    KeepSpareAt(depth_ - 2);
    --depth_;
  }

  void KeepSpareAt(int level) {
    values_[level] = spare();
    std::swap(buffers_[level], buffers_[depth_]);
  }

  Loop combine_;
  std::array<std::byte*, 66> buffers_;
  std::array<const std::byte*, 66> values_;
  int64_t count_ = 0;
  int depth_ = 0;
  uint64_t terms_ = 0;
};

Program Widened(Program program) {
  const DType wide = AccumulatorOf(program.result_dtype());
  if (wide != program.result_dtype()) {
    const int result = static_cast<int>(program.instructions.size()) - 1;
    program.instructions.push_back({Opcode::kCast, wide, result});
  }
  return program;
}

// The axes of the domain in the memory order of the input with the most elements.
Dims ReadingOrder(const prim::Reduce& reduce, const std::vector<Layout>& inputs) {
  const auto distinct_elements = [](const Layout& input) {
    int64_t count = 1;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (input.strides[axis] != 0) count *= input.shape[axis];
    }
    return count;
  };
  if (inputs.empty()) return Layout::RowMajor({DType::kBool, reduce.domain}).AxisOrder();
  return std::ranges::max_element(inputs, {}, distinct_elements)->AxisOrder();
}

// Tiles that are folded straight from the input pass through no buffer, so L1 is no limit.
int64_t TileCapacity(const Program& program, const LoopNest& loops) {
  constexpr int64_t kDirectRows = 8;
  const int64_t capacity = TileProgram::Capacity(program), columns = loops.sizes.back();
  const Dims &input = loops.strides.front(), &output = loops.strides.back();
  if (!program.is_identity() || input.back() != 1) return capacity;
  if (output.back() == 0) return kDirectRows * capacity;
  const size_t rank = loops.sizes.size();
  const bool folds_whole_rows = rank > 1 && output[rank - 2] == 0 && input[rank - 2] == columns;
  return folds_whole_rows && columns <= 4 * capacity ? std::max(capacity, kDirectRows * columns)
                                                     : capacity;
}

// The terms of each output tile follow one another.
Tiling TileDomain(const prim::Reduce& reduce, const Program& program,
                  const KernelRequest& request) {
  const size_t output = request.inputs.size();
  const LoopNest loops =
      LoopsOver(reduce.domain, ReadingOrder(reduce, request.inputs), request.inputs, request.output)
          .Collapsed();
  Tiling tiling(loops, TileCapacity(program, loops));

  const LoopNest tiles = tiling.tiles;
  Dims order;
  for (const bool is_kept : {true, false}) {
    for (int64_t loop = 0; loop < std::ssize(tiles.sizes); ++loop) {
      if ((tiles.strides[output][loop] != 0) == is_kept) order.push_back(loop);
    }
  }
  for (size_t i = 0; i < order.size(); ++i) {
    tiling.tiles.sizes[i] = tiles.sizes[order[i]];
    for (size_t t = 0; t < tiles.strides.size(); ++t) {
      tiling.tiles.strides[t][i] = tiles.strides[t][order[i]];
    }
  }
  return tiling;
}

class TiledReduce {
 public:
  TiledReduce(const prim::Reduce& reduce, const Program& widened, const KernelRequest& request)
      : output_(request.inputs.size()),
        tiling_(TileDomain(reduce, widened, request)),
        program_(widened, tiling_.tile),
        folds_rows_(tiling_.strides[output_].column == 0),
        folds_columns_(tiling_.strides[output_].row == 0),
        folds_(FoldsFor(CombinerOf(reduce.reduction), widened.result_dtype())),
        combine_(LoopFor(CombinerOf(reduce.reduction), widened.result_dtype())),
        element_bytes_(ByteSize(request.output.dtype)),
        copy_(TileCopyFor(element_bytes_)) {
    const DType wide = widened.result_dtype();
    if (reduce.reduction == prim::Reduction::kMean) {
      const int64_t count = Product(reduce.domain) / request.output.element_count();
      divisor_.emplace(static_cast<double>(count), wide);
      divide_ = LoopFor(Opcode::kDiv, wide);
    }
    if (wide != request.output.dtype) narrow_ = CastLoopFor(wide, request.output.dtype);
    total_bytes_ = RoundUp(RoundUp(Folded(tiling_.tile).count(), kBlock) * ByteSize(wide), 64);

    for (size_t loop = 0; loop < tiling_.tiles.sizes.size(); ++loop) {
      const bool is_kept = tiling_.tiles.strides[output_][loop] != 0;
      (is_kept ? output_tiles_ : terms_) *= tiling_.tiles.sizes[loop];
    }
    const auto min_terms = static_cast<int64_t>(kMinPartNanoseconds / program_.tile_cost()) + 1;
    part_terms_ = CeilDiv(terms_, CeilDiv(kEnoughTasks, output_tiles_));
    part_terms_ = std::min(terms_, std::max(part_terms_, min_terms));
    parts_ = CeilDiv(terms_, part_terms_);
  }

  int64_t scratch_bytes(int workers) const { return parts_bytes() + workers * worker_bytes(); }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    pool.ParallelFor(
        output_tiles_ * parts_, program_.tile_cost() * static_cast<double>(part_terms_),
        [&](int64_t begin, int64_t end, int worker) { RunParts(args, begin, end, worker); });
    if (parts_ > 1) JoinParts(args);
  }

 private:
  // The scratch holds the totals of the parts, if there are several. Then, for each worker, come a
  // tile of values, the evaluator's buffers and the cascade's.
  int64_t parts_bytes() const { return parts_ > 1 ? output_tiles_ * parts_ * total_bytes_ : 0; }
  int64_t evaluation_bytes() const { return program_.buffer_bytes() + program_.scratch_bytes(); }
  int64_t worker_bytes() const {
    return evaluation_bytes() + Cascade::BufferCount(terms_) * total_bytes_;
  }
  std::byte* WorkerScratch(const KernelArgs& args, int worker) const {
    return args.scratch + parts_bytes() + worker * worker_bytes();
  }
  Cascade MakeCascade(std::byte* scratch) const {
    return {combine_, scratch + evaluation_bytes(), Cascade::BufferCount(terms_), total_bytes_};
  }

  TileSize Folded(TileSize size) const {
    return {folds_columns_ ? 1 : size.rows, folds_rows_ ? 1 : size.columns};
  }

  void RunParts(const KernelArgs& args, int64_t begin, int64_t end, int worker) const {
    std::byte* scratch = WorkerScratch(args, worker);
    Evaluator evaluator(program_, args.inputs, scratch + program_.buffer_bytes());
    Cascade cascade = MakeCascade(scratch);
    int64_t first_term = begin % parts_ * part_terms_;
    TileWalker tile(tiling_, begin / parts_ * terms_ + first_term);
    for (int64_t task = begin; task < end; ++task) {
      const TileSize size = Folded(tile.size());
      const int64_t offset = tile.offset(output_);
      const int64_t end_term = std::min(terms_, first_term + part_terms_);
      cascade.Start(size.count());
      for (int64_t term = first_term; term < end_term; ++term, tile.Next()) {
        cascade.Add(Term(evaluator, tile, scratch, cascade.spare()));
        if ((term + 1) % kTermsPerYield == 0 && !Yield()) return;
      }
      first_term = end_term == terms_ ? 0 : end_term;
      if (parts_ == 1) {
        Store(cascade, size, args.output + offset * element_bytes_);
      } else {
        const std::byte* total = cascade.Total();
        std::memcpy(args.scratch + task * total_bytes_, total, size.count() * wide_bytes());
      }
    }
  }

  int64_t wide_bytes() const {
    return narrow_ != nullptr ? int64_t{sizeof(float)} : element_bytes_;
  }

  // A tile's folded values, in `destination` unless they can be read from an input.
  const std::byte* Term(Evaluator& evaluator, const TileWalker& tile, std::byte* buffer,
                        std::byte* destination) const {
    const TileSize size = tile.size();
    if (Folded(size).count() == size.count()) return evaluator.Evaluate(tile, destination);
    const std::byte* values = evaluator.Evaluate(tile, buffer);
    if (!folds_rows_) {
      folds_.each_column(values, size.rows, size.columns, destination);
    } else if (!folds_columns_) {
      folds_.each_row(values, size.rows, size.columns, destination);
    } else {
      folds_.each_row(values, 1, size.count(), destination);
    }
    return destination;
  }

  void JoinParts(const KernelArgs& args) const {
    Cascade cascade = MakeCascade(WorkerScratch(args, 0));
    for (int64_t i = 0; i < output_tiles_; ++i) {
      const TileWalker tile(tiling_, i * terms_);
      const TileSize size = Folded(tile.size());
      cascade.Start(size.count());
      for (int64_t part = 0; part < parts_; ++part) {
        cascade.Add(args.scratch + (i * parts_ + part) * total_bytes_);
      }
      Store(cascade, size, args.output + tile.offset(output_) * element_bytes_);
    }
  }

  void Store(Cascade& cascade, TileSize size, std::byte* target) const {
    if (divisor_) cascade.Transform(divide_, divisor_->operand());
    if (narrow_ != nullptr) cascade.Transform(narrow_, {cascade.Total()});
    copy_(cascade.Total(), TileStrides::Dense(size), target, tiling_.strides[output_], size);
  }

  std::optional<UniformBlock> divisor_;
  size_t output_;  // Its number among the tiling's tensors.
  Tiling tiling_;
  TileProgram program_;
  bool folds_rows_, folds_columns_;  // Whether each row, or each column, becomes one value.
  Folds folds_;
  Loop combine_;
  Loop divide_ = nullptr, narrow_ = nullptr;
  int64_t element_bytes_;
  TileCopy copy_;
  int64_t total_bytes_;  // Of a buffer for one folded tile.
  int64_t output_tiles_ = 1;
  int64_t terms_ = 1, parts_, part_terms_;  // Per output tile, per output tile, and per part.
};

}  // namespace

KernelOr PrepareReduce(const KernelRequest& request, ThreadPool& pool) {
  const auto& primitive = std::get<prim::Reduce>(request.primitive);
  TiledReduce reduce(primitive, Widened(primitive.producer), request);
  KernelSpec spec = KernelSpec::AsOffered("pairwise reduce", request);
  spec.scratch_bytes = reduce.scratch_bytes(pool.thread_count());
  return MakeKernel(std::move(spec),
                    [&pool, reduce = std::move(reduce)](const KernelArgs& args, Stream&) {
                      reduce.Run(args, pool);
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
