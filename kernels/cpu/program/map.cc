#include "kernels/cpu/program/map.h"

#include "kernels/cpu/copy/strided_copy.h"
#include "kernels/cpu/program/evaluator.h"

namespace opserve::cpu {
namespace {

std::unique_ptr<Kernel> CopyKernel(const KernelRequest& request, ThreadPool& pool) {
  return MakeKernel(KernelSpec::AsOffered("copy", request),
                    [&pool, copy = StridedCopy(request.inputs[0], request.output)](
                        const KernelArgs& args, Stream&) {
                      pool.ParallelFor(copy.piece_count(), copy.piece_cost(),
                                       [&](int64_t begin, int64_t end, int) {
                                         copy.Run(args.inputs[0], args.output, begin, end);
                                       });
                      return absl::OkStatus();
                    });
}

constexpr int64_t kCachedBytes = 512 << 10;

class TiledMap {
 public:
  TiledMap(const Program& program, const KernelRequest& request)
      : tiling_(LoopsOf(request), TileProgram::Capacity(program), GrowthOf(program, request)),
        program_(program, tiling_.tile),
        element_bytes_(ByteSize(request.output.dtype)),
        copy_(TileCopyFor(element_bytes_)) {
    for (size_t i = 0; i <= request.inputs.size(); ++i) {
      const Layout& tensor = i < request.inputs.size() ? request.inputs[i] : request.output;
      if (tensor.byte_size() > kCachedBytes && tiling_.strides[i].is_dense(tiling_.tile)) {
        distant_.emplace_back(i, ByteSize(tensor.dtype));
      }
    }
  }

  int64_t scratch_bytes_per_worker() const {
    return program_.buffer_bytes() + program_.scratch_bytes();
  }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    pool.ParallelFor(
        tiling_.tile_count(), program_.tile_cost(), [&](int64_t begin, int64_t end, int worker) {
          RunTiles(args, begin, end, args.scratch + worker * scratch_bytes_per_worker());
        });
  }

 private:
  // One loop keeps nothing in L1, so larger tiles only spare dispatch, if there are enough to
  // share.
  static int64_t GrowthOf(const Program& program, const KernelRequest& request) {
    constexpr int64_t kGrowth = 8;
    const bool is_large = request.output.element_count() > kCachedBytes / 2;
    return is_large && TileProgram(program, {1, kBlock}).pass_count() <= 1 ? kGrowth : 1;
  }

  static LoopNest LoopsOf(const KernelRequest& request) {
    const Layout& output = request.output;
    return LoopsOver(output.shape, output.AxisOrder(), request.inputs, output);
  }

  void RunTiles(const KernelArgs& args, int64_t begin, int64_t end, std::byte* scratch) const {
    const size_t output = args.inputs.size();
    const TileStrides strides = tiling_.strides[output];
    Evaluator evaluator(program_, args.inputs, scratch + program_.buffer_bytes());
    TileWalker tile(tiling_, begin);
    for (int64_t i = begin; i < end; ++i, tile.Next()) {
      const TileSize size = tile.size();
      std::byte* target = args.output + tile.offset(output) * element_bytes_;
      const bool in_place = strides.is_dense(size) && size.count() >= kBlock;
      for (const auto& [tensor, bytes] : distant_) {
        const std::byte* base = tensor == output ? args.output : args.inputs[tensor];
        evaluator.FetchAhead(base + (tile.offset(tensor) + size.count()) * bytes,
                             size.count() * bytes);
      }
      const std::byte* values = evaluator.Evaluate(tile, in_place ? target : scratch);
      if (values != target) copy_(values, TileStrides::Dense(size), target, strides, size);
    }
  }

  Tiling tiling_;
  TileProgram program_;
  int64_t element_bytes_;
  TileCopy copy_;
  // The numbers and element sizes of the large tensors, whose next tile mostly follows the last.
  std::vector<std::pair<size_t, int64_t>> distant_;
};

}  // namespace

KernelOr PrepareMap(const KernelRequest& request, ThreadPool& pool) {
  const Program& program = std::get<prim::Map>(request.primitive).program;
  if (program.is_identity()) return CopyKernel(request, pool);

  TiledMap map(program, request);
  KernelSpec spec = KernelSpec::AsOffered("tiled map", request);
  spec.scratch_bytes = pool.thread_count() * map.scratch_bytes_per_worker();
  return MakeKernel(std::move(spec),
                    [&pool, map = std::move(map)](const KernelArgs& args, Stream&) {
                      map.Run(args, pool);
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
