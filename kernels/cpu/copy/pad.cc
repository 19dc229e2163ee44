// The output is written in consecutive chunks that fit L1: zeros first, then the input's elements.
#include "kernels/cpu/copy/pad.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cpu/copy/copy_tile.h"
#include "kernels/cpu/copy/streaming.h"

namespace opserve::cpu {
namespace {

constexpr int64_t kChunkBytes = 8 << 10;
constexpr int64_t kMaxSlabBytes = 1 << 10;

struct PadAxis {
  int64_t input_size, output_size;
  int64_t input_stride, output_stride;
  int64_t before, step;  // Input index `i` goes to output index `before + i * step`.

  // How many input slices go before an output slice.
  int64_t SlicesBefore(int64_t slice) const {
    return slice <= before ? 0 : std::min(input_size, CeilDiv(slice - before, step));
  }
};

// A chunk is a range of slices along one axis, the cut. Each slice is a slab of all the inner axes.
class ChunkedPad {
 public:
  ChunkedPad(const prim::Pad& pad, const Layout& input, const Layout& output)
      : element_bytes_(ByteSize(output.dtype)),
        copy_(TileCopyFor(element_bytes_)),
        streams_(ShouldStream(output.byte_size())) {
    // The first axis is a dummy, so that there is always a cut.
    std::vector<PadAxis> axes{{1, 1, 0, output.element_count(), 0, 1}};
    for (const int64_t a : output.AxisOrder()) {
      if (output.shape[a] == 1) continue;
      axes.push_back({input.shape[a], output.shape[a], input.strides[a], output.strides[a],
                      pad.before[a], input.shape[a] == 1 ? 1 : pad.between[a] + 1});
    }
    LoopNest slab{{}, {{}, {}}};
    while (axes.size() > 1 &&
           axes.back().output_size * axes.back().output_stride * element_bytes_ <= kMaxSlabBytes) {
      const PadAxis& axis = axes.back();
      slab.sizes.insert(slab.sizes.begin(), axis.input_size);
      slab.strides[0].insert(slab.strides[0].begin(), axis.input_stride);
      slab.strides[1].insert(slab.strides[1].begin(), axis.output_stride * axis.step);
      slab_offset_ += axis.before * axis.output_stride;
      axes.pop_back();
    }
    cut_ = axes.back();
    axes.pop_back();
    outer_.assign(axes.rbegin(), axes.rend());

    // Each copy takes the slab's innermost loop as its columns, and the cut as its rows.
    slab = slab.Collapsed();
    columns_ = std::exchange(slab.sizes.back(), 1);
    from_strides_ = {cut_.input_stride, slab.strides[0].back()};
    to_strides_ = {cut_.output_stride * cut_.step, slab.strides[1].back()};
    copies_ = slab.Collapsed();
    copy_count_ = Product(copies_.sizes);

    chunk_slices_ = std::min(cut_.output_size, kChunkBytes / slab_bytes());
    chunks_per_cut_ = CeilDiv(cut_.output_size, chunk_slices_);
    chunk_count_ = output.byte_size() / (cut_.output_size * slab_bytes()) * chunks_per_cut_;
  }

  void Run(const std::byte* input, std::byte* output, ThreadPool& pool) const {
    const double cost = 30 + 0.05 * static_cast<double>(chunk_slices_ * slab_bytes());
    pool.ParallelFor(chunk_count_, cost, [&](int64_t begin, int64_t end, int) {
      alignas(64) std::array<std::byte, kChunkBytes> buffer;
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t outer = chunk / chunks_per_cut_;
        const int64_t first = chunk % chunks_per_cut_ * chunk_slices_;
        const int64_t slices = std::min(chunk_slices_, cut_.output_size - first);
        std::byte* target = output + (outer * cut_.output_size + first) * slab_bytes();
        WriteChunk(input, outer, first, slices, streams_ ? buffer.data() : target);
        if (streams_) StreamBytes(buffer.data(), target, slices * slab_bytes());
      }
      if (streams_) FinishStreaming();
    });
  }

 private:
  int64_t slab_bytes() const { return cut_.output_stride * element_bytes_; }

  void WriteChunk(const std::byte* input, int64_t outer, int64_t first, int64_t slices,
                  std::byte* chunk) const {
    std::memset(chunk, 0, slices * slab_bytes());
    const int64_t begin = cut_.SlicesBefore(first), end = cut_.SlicesBefore(first + slices);
    if (begin == end) return;
    int64_t from = begin * cut_.input_stride;
    for (const PadAxis& axis : outer_) {
      const int64_t slice = outer % axis.output_size;
      const int64_t index = axis.SlicesBefore(slice);
      if (axis.SlicesBefore(slice + 1) == index) return;
      from += index * axis.input_stride;
      outer /= axis.output_size;
    }
    const int64_t to =
        (cut_.before + begin * cut_.step - first) * cut_.output_stride + slab_offset_;
    Walker copy(copies_, 0);
    for (int64_t i = 0; i < copy_count_; ++i, copy.Next()) {
      copy_(input + (from + copy.offset(0)) * element_bytes_, from_strides_,
            chunk + (to + copy.offset(1)) * element_bytes_, to_strides_, {end - begin, columns_});
    }
  }

  int64_t element_bytes_;
  TileCopy copy_;
  bool streams_;

  std::vector<PadAxis> outer_;  // The innermost first.
  PadAxis cut_;
  int64_t chunk_slices_, chunks_per_cut_, chunk_count_;

  int64_t slab_offset_ = 0;  // Of a slab's first element from the input.
  LoopNest copies_;
  int64_t copy_count_, columns_;
  TileStrides from_strides_, to_strides_;
};

// Whether each element becomes a row of whole vectors, in an output large enough to stream. Such
// rows go straight from registers to memory.
bool StreamsRows(const KernelRequest& request) {
  const Layout &input = request.inputs[0], &output = request.output;
  return input.is_row_major() && output.is_row_major() &&
         input.shape == output.WithDim(-1, 1).shape &&
         std::get<prim::Pad>(request.primitive).before.back() == 0 &&
         output.dim(-1) * ByteSize(output.dtype) % 16 == 0 && ShouldStream(output.byte_size());
}

std::unique_ptr<Kernel> RowStreamingKernel(const KernelRequest& request, ThreadPool& pool) {
  const int64_t rows = request.inputs[0].element_count();
  const int64_t element_bytes = ByteSize(request.output.dtype);
  const int64_t row_bytes = request.output.dim(-1) * element_bytes;
  const auto run = [=, &pool](const KernelArgs& args, Stream&) {
    const double cost = 0.03 * static_cast<double>(row_bytes);
    pool.ParallelFor(rows, cost, [&](int64_t begin, int64_t end, int) {
      StreamPaddedElements(args.inputs[0] + begin * element_bytes, element_bytes,
                           args.output + begin * row_bytes, row_bytes, end - begin);
      FinishStreaming();
    });
    return absl::OkStatus();
  };
  return MakeKernel(KernelSpec::AsOffered("streaming pad", request), run);
}

}  // namespace

KernelOr PreparePad(const KernelRequest& request, ThreadPool& pool) {
  if (StreamsRows(request)) return RowStreamingKernel(request, pool);
  ChunkedPad pad(std::get<prim::Pad>(request.primitive), request.inputs[0], request.output);
  return MakeKernel(KernelSpec::AsOffered("chunked pad", request),
                    [&pool, pad = std::move(pad)](const KernelArgs& args, Stream&) {
                      pad.Run(args.inputs[0], args.output, pool);
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
