#include "kernels/cpu/copy/concat.h"

#include <algorithm>

#include "kernels/cpu/copy/strided_copy.h"

namespace opserve::cpu {
namespace {

// The pieces of all the copies form one loop, so that threads share large and small inputs alike.
class Concatenation {
 public:
  explicit Concatenation(const KernelRequest& request) {
    const int axis = std::get<prim::Concat>(request.primitive).axis;
    const Layout& output = request.output;
    int64_t byte_offset = 0;
    for (const Layout& input : request.inputs) {
      StridedCopy copy(input, {input, output.strides});
      const int64_t first_piece = piece_count_;
      piece_count_ += copy.piece_count();
      cost_ += copy.piece_cost() * static_cast<double>(copy.piece_count());
      parts_.push_back({std::move(copy), byte_offset, first_piece, piece_count_});
      byte_offset += input.shape[axis] * output.strides[axis] * ByteSize(output.dtype);
    }
  }

  void Run(const KernelArgs& args, ThreadPool& pool) const {
    pool.ParallelFor(
        piece_count_, cost_ / static_cast<double>(piece_count_),
        [&](int64_t begin, int64_t end, int) {
          for (auto part = std::ranges::upper_bound(parts_, begin, {}, &Part::end_piece);
               begin < end; begin = part++->end_piece) {
            part->copy.Run(args.inputs[part - parts_.begin()], args.output + part->byte_offset,
                           begin - part->first_piece,
                           std::min(end, part->end_piece) - part->first_piece);
          }
        });
  }

 private:
  struct Part {
    StridedCopy copy;
    int64_t byte_offset;  // In the output.
    int64_t first_piece, end_piece;
  };

  std::vector<Part> parts_;
  int64_t piece_count_ = 0;
  double cost_ = 0;
};

}  // namespace

KernelOr PrepareConcat(const KernelRequest& request, ThreadPool& pool) {
  return MakeKernel(KernelSpec::AsOffered("tiled concat", request),
                    [&pool, concat = Concatenation(request)](const KernelArgs& args, Stream&) {
                      concat.Run(args, pool);
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
