#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/attention/block.h"
#include "kernels/cpu/caches.h"
#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/ranking.h"

namespace opserve::cpu {
namespace {

using composites::Attention;

// Fewer queries do not repay packing the keys and values, nor fewer scores the calls of a block.
constexpr int64_t kMinQueries = 12, kMinScores = 512;
constexpr int64_t kMinBlockRows = 24, kMaxBlockRows = 192;
// Threads may have this much scratch each, even where all the scores would take less.
constexpr int64_t kModestScratchBytes = 4 << 20;

// How a tensor is cut into the matrices that blocks read or write. The rows of all scores are
// numbered in one sequence, whichever shape an adjustment sees them in.
class Matrices {
 public:
  // `layout` broadcasts to `shape`, all of whose axes but the last number the rows.
  static Matrices ByRow(const Layout& layout, const Dims& shape) {
    return {layout, shape, /*is_shared_by_rows=*/false};
  }
  // For a key or a value, of which each row reads a whole matrix.
  static Matrices ByHead(const Layout& layout, const Dims& shape) {
    return {layout, shape, /*is_shared_by_rows=*/true};
  }

  Layout BlockOf(int64_t rows) const {
    Layout block = matrix_;
    if (!is_shared_by_rows_) block.shape[0] = std::min(block.shape[0], rows);
    return block;
  }

  int64_t ByteOffsetOf(int64_t row) const {
    return Walker(rows_, row).offset(0) * ByteSize(matrix_.dtype);
  }

 private:
  Matrices(const Layout& layout, const Dims& shape, bool is_shared_by_rows)
      : is_shared_by_rows_(is_shared_by_rows) {
    Dims sizes = layout.shape, strides = layout.BroadcastStrides();
    sizes.insert(sizes.begin(), shape.size() - sizes.size(), 1);
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    matrix_ = {{layout.dtype, Dims(sizes.end() - 2, sizes.end())},
               Dims(strides.end() - 2, strides.end())};
    strides.pop_back();
    if (is_shared_by_rows) strides.back() = 0;
    rows_ = LoopNest{Dims(shape.begin(), shape.end() - 1), {strides}}.Collapsed();
  }

  bool is_shared_by_rows_;
  Layout matrix_;
  LoopNest rows_;
};

// The rows of the scores, as heads in which every tensor's rows are evenly spaced.
struct Heads {
  Heads(const Attention& attention, const KernelRequest& request)
      : output(Matrices::ByRow(request.output, attention.weights_shape)) {
    const Layout &query = request.inputs[Attention::kQuery], &key = request.inputs[Attention::kKey],
                 &value = request.inputs[Attention::kValue];
    const Dims scores =
        BroadcastShapes(query.WithDim(-1, 1).shape, key.WithDim(-2, 1).shape).value();
    inputs = {Matrices::ByRow(query, scores), Matrices::ByHead(key, scores),
              Matrices::ByHead(value, attention.weights_shape)};
    queries = std::gcd(query.dim(-2), request.output.dim(-2));
    for (const auto* adjustments : {&attention.of_scores, &attention.of_weights}) {
      for (const Attention::Adjustment& each : *adjustments) {
        queries = std::gcd(queries, each.shape.end()[-2]);
        for (int i = 0; i < each.operand_count(); ++i) {
          inputs.push_back(Matrices::ByRow(request.inputs[inputs.size()], each.shape));
        }
      }
    }
    keys = key.dim(-1);
    count = Product(scores) / keys / queries;
    depth = key.dim(-2) + value.dim(-1);
  }

  absl::StatusOr<AttentionBlock> BlockOf(const Attention& attention, int64_t rows) const {
    std::vector<Layout> layouts;
    layouts.reserve(inputs.size());
    for (const Matrices& input : inputs) layouts.push_back(input.BlockOf(rows));
    return AttentionBlock::Create(attention, layouts, output.BlockOf(rows));
  }

  std::vector<Matrices> inputs;
  Matrices output;
  int64_t count, queries, keys;
  int64_t depth;  // The multiplies for each score.
};

// A block's two buffers of scores take up to half of L2, and each thread gets a few blocks.
int64_t BlockRows(const Heads& heads, int thread_count) {
  const int64_t fitting = L2CacheBytes() / 4 / int64_t{sizeof(float)} / heads.keys;
  const int64_t shared =
      thread_count == 1 ? INT64_MAX : heads.count * heads.queries / 4 / thread_count;
  const int64_t most = std::clamp(std::min(fitting, shared), kMinBlockRows, kMaxBlockRows);
  return std::min(heads.queries,
                  RoundUp(CeilDiv(heads.queries, CeilDiv(heads.queries, most)), kMaxGemmRows));
}

class AttentionKernel {
 public:
  // `blocks` has a whole block, and then the last of a head if that is shorter.
  AttentionKernel(Heads heads, int64_t block_rows, std::vector<AttentionBlock> blocks)
      : heads_(std::move(heads)),
        block_rows_(block_rows),
        blocks_(std::move(blocks)),
        key_bytes_(RoundUp(blocks_[0].key_packing().bytes, Device::kAlignment)),
        value_bytes_(RoundUp(blocks_[0].value_packing().bytes, Device::kAlignment)) {}

  int64_t scratch_bytes_per_worker() const {
    return key_bytes_ + value_bytes_ +
           std::max(blocks_.front().scratch_bytes(), blocks_.back().scratch_bytes());
  }

  absl::Status Run(const KernelArgs& args, Stream& stream, ThreadPool& pool) const {
    const double cost = static_cast<double>(block_rows_ * heads_.keys) *
                        (0.6 + 0.02 * static_cast<double>(heads_.depth));
    std::vector<absl::Status> statuses(pool.thread_count());
    pool.ParallelFor(
        heads_.count * blocks_per_head(), cost, [&](int64_t begin, int64_t end, int worker) {
          std::byte* const scratch = args.scratch + worker * scratch_bytes_per_worker();
          statuses[worker].Update(RunBlocks(args, begin, end, scratch, stream));
        });
    for (const absl::Status& status : statuses) RETURN_IF_ERROR(status);
    return absl::OkStatus();
  }

 private:
  int64_t blocks_per_head() const { return CeilDiv(heads_.queries, block_rows_); }

  absl::Status RunBlocks(const KernelArgs& args, int64_t begin, int64_t end, std::byte* scratch,
                         Stream& stream) const {
    struct Packed {
      int input;
      const Packing& packing;
      std::byte* bytes;
      const std::byte* source = nullptr;
    };
    std::array packed{Packed{Attention::kKey, blocks_[0].key_packing(), scratch},
                      Packed{Attention::kValue, blocks_[0].value_packing(), scratch + key_bytes_}};
    absl::InlinedVector<const std::byte*, 8> inputs(args.inputs.size());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % blocks_per_head() * block_rows_;
      const int64_t row = task / blocks_per_head() * heads_.queries + first;
      for (size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = args.inputs[i] + heads_.inputs[i].ByteOffsetOf(row);
      }
      // The blocks of a head share its key and value, and so may a group of heads.
      for (auto& [input, packing, bytes, source] : packed) {
        if (source != inputs[input]) RETURN_IF_ERROR(packing.pack(inputs[input], bytes, stream));
        source = std::exchange(inputs[input], bytes);
      }
      const bool is_whole = first + block_rows_ <= heads_.queries;
      RETURN_IF_ERROR((is_whole ? blocks_.front() : blocks_.back())
                          .Run(inputs, args.output + heads_.output.ByteOffsetOf(row),
                               scratch + key_bytes_ + value_bytes_, stream));
    }
    return absl::OkStatus();
  }

  Heads heads_;
  int64_t block_rows_;
  std::vector<AttentionBlock> blocks_;
  int64_t key_bytes_, value_bytes_;
};

}  // namespace

KernelOr PrepareAttention(const KernelRequest& request, ThreadPool& pool) {
  if (request.output.dtype != DType::kFloat32) return Decline("it is not in float32");
  const Attention attention = Attention::Of(request.primitive).value();
  if (attention.query_scale != 1 || attention.key_scale != 1)
    return Decline("it scales its factors");
  Heads heads(attention, request);
  if (heads.queries < kMinQueries || heads.queries * heads.keys < kMinScores) {
    return Decline("its heads are too small");
  }
  const int64_t block_rows = BlockRows(heads, pool.thread_count());
  std::vector<AttentionBlock> blocks;
  for (const int64_t rows : {block_rows, heads.queries % block_rows}) {
    if (rows == 0) continue;
    ASSIGN_OR_RETURN(AttentionBlock block, heads.BlockOf(attention, rows));
    blocks.push_back(std::move(block));
  }
  const int64_t scores_bytes = heads.count * heads.queries * heads.keys * int64_t{sizeof(float)};
  const auto kernel =
      std::make_shared<const AttentionKernel>(std::move(heads), block_rows, std::move(blocks));
  if (kernel->scratch_bytes_per_worker() >
      std::max(kModestScratchBytes, 2 * scores_bytes / pool.thread_count())) {
    return Decline("the threads' blocks would take more memory than all the scores and weights");
  }
  KernelSpec spec = KernelSpec::AsOffered("blocked attention", request);
  spec.scratch_bytes = kernel->scratch_bytes_per_worker() * pool.thread_count();
  return MakeKernel(std::move(spec), [kernel, &pool](const KernelArgs& args, Stream& stream) {
    return kernel->Run(args, stream, pool);
  });
}

}  // namespace opserve::cpu
