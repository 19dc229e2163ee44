#include "kernels/cpu/matmul/tail.h"

namespace opserve::cpu {

Tail::Tail(const KernelRequest& request)
    : Tail(request, composites::FusedProduct::Of(request.primitive).value()) {}

Tail::Tail(const KernelRequest& request, const composites::FusedProduct& fused)
    : product_(request),
      result_dtype_(request.output.dtype),
      columns_(request.output.dim(fused.column_axis(request.output.rank()))),
      capacity_(TileProgram::Capacity(fused.tail)),
      program_(fused.tail, {1, capacity_}),
      copy_(TileCopyFor(ByteSize(result_dtype_))) {
  product_.primitive = fused.product;
  product_.inputs.resize(fused.product_input_count());
  product_.output.dtype = fused.sums_dtype();
  const bool is_conv = Is<prim::Conv>(fused.product);
  for (const Layout& operand : std::span(request.inputs).subspan(product_.inputs.size())) {
    operands_.push_back(is_conv ? Layout::ChannelsLast(operand) : Layout::RowMajor(operand));
    const int64_t columns = operand.dim(fused.column_axis(operand.rank()));
    strides_[operands_.size()] = {operand.element_count() > columns ? columns : 0,
                                  columns > 1 ? 1 : 0};
  }
}

void Tail::Extend(KernelSpec& spec) const {
  for (const Layout& operand : operands_) spec.inputs.push_back({operand});
  spec.output.dtype = result_dtype_;
}

void Tail::Run(const KernelArgs& args, Range rows, Range columns, const std::byte* sums,
               int64_t pitch, std::byte* scratch) const {
  const auto place = [&](TileStrides strides) {
    return rows.first * strides.row + columns.first * strides.column;
  };
  const TileStrides of_output{columns_, 1};
  const int64_t element_bytes = ByteSize(result_dtype_);
  std::byte* const block = args.output + place(of_output) * element_bytes;
  std::array<const std::byte*, Program::kMaxInputs> inputs{sums};
  for (size_t i = 0; i < operands_.size(); ++i) {
    inputs[i + 1] = args.inputs[product_.inputs.size() + i] +
                    place(strides_[i + 1]) * ByteSize(operands_[i].dtype);
  }

  Evaluator evaluator(program_, inputs, scratch + program_.buffer_bytes());
  GivenTile tile{.all_strides = strides_};
  tile.all_strides[0] = {pitch, 1};
  const int64_t width = std::min(columns.count, capacity_), height = capacity_ / width;
  for (int64_t column = 0; column < columns.count; column += width) {
    for (int64_t row = 0; row < rows.count; row += height) {
      const TileSize size{std::min(height, rows.count - row),
                          std::min(width, columns.count - column)};
      tile.extent = size;
      for (size_t i = 0; i <= operands_.size(); ++i) {
        tile.offsets[i] = row * tile.all_strides[i].row + column * tile.all_strides[i].column;
      }
      std::byte* const target = block + (row * columns_ + column) * element_bytes;
      const bool is_direct = sums != block && of_output.is_dense(size) && size.count() >= kBlock;
      const std::byte* values = evaluator.Evaluate(tile, is_direct ? target : scratch);
      if (values != target) copy_(values, TileStrides::Dense(size), target, of_output, size);
    }
  }
}

}  // namespace opserve::cpu
