#include "server/models/batching/mover.h"

#include <algorithm>

namespace opserve::serving {
namespace {

using Sizes = absl::Span<const int64_t>;

Attr ListOf(const Dims& numbers) {
  Attr::List list;
  for (const int64_t number : numbers) list.push_back({static_cast<double>(number)});
  return {std::move(list)};
}

Tensor Flat(const Tensor& x) { return {{x.dtype(), {x.type().element_count()}}, x.buffer()}; }

// Copies the elements whose indices both shapes have.
void CopyShared(const std::byte* from, Sizes from_shape, std::byte* to, Sizes to_shape,
                int64_t width) {
  const Sizes from_rest = from_shape.subspan(1), to_rest = to_shape.subspan(1);
  const int64_t count = std::min(from_shape[0], to_shape[0]);
  const int64_t from_step = Product(from_rest) * width, to_step = Product(to_rest) * width;
  if (from_rest == to_rest) {
    std::copy_n(from, count * from_step, to);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    CopyShared(from + i * from_step, from_rest, to + i * to_step, to_rest, width);
  }
}

}  // namespace

absl::StatusOr<Tensor> Mover::Take(const OutputPart& part) const {
  const int64_t bytes = part.type.byte_size();
  if (bytes == part.whole.type().byte_size()) return Tensor(part.type, part.whole.buffer());
  if (!part.whole.device().is_host() && bytes > 0) {
    ASSIGN_OR_RETURN(const Tensor flat,
                     Slice(Flat(part.whole), {part.byte_offset / ByteSize(part.type.dtype)},
                           {part.type.element_count()}));
    return Tensor(part.type, flat.buffer());
  }
  ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(part.type, host_));
  std::copy_n(part.whole.data() + part.byte_offset, bytes, copy.data());
  return copy;
}

absl::StatusOr<Tensor> Mover::Join(std::span<const Tensor> parts, TensorType type,
                                   Device& device) const {
  if (parts.size() == 1) return Tensor(std::move(type), parts[0].buffer());
  const auto resident =
      std::ranges::find_if(parts, [](const Tensor& part) { return !part.device().is_host(); });
  if (resident != parts.end()) {
    std::vector<Tensor> flats;
    std::ranges::transform(parts, std::back_inserter(flats), Flat);
    ASSIGN_OR_RETURN(const Tensor flat, RunOn(resident->device(), "Concat", {}, std::move(flats)));
    return Tensor(std::move(type), flat.buffer());
  }
  ASSIGN_OR_RETURN(Tensor joined, Tensor::Allocate(std::move(type), device));
  std::vector<std::span<const std::byte>> bytes;
  for (const Tensor& part : parts) bytes.emplace_back(part.data(), part.type().byte_size());
  RETURN_IF_ERROR(device.UploadParts(bytes, joined.data()));
  return joined;
}

absl::StatusOr<Tensor> Mover::Pad(const Tensor& x, int axis, int64_t size,
                                  const Tensor& fill) const {
  const bool is_on_host = x.device().is_host();
  const TensorType type = x.type().WithDim(axis, is_on_host ? size : size - x.shape()[axis]);
  ASSIGN_OR_RETURN(Tensor filled, Tensor::Allocate(type, host_));
  const int64_t width = ByteSize(type.dtype), bytes = type.byte_size();
  for (int64_t at = 0; at < bytes; at += width) std::copy_n(fill.data(), width, filled.data() + at);
  if (!is_on_host) {
    return RunOn(x.device(), "Concat", {{"axis", {static_cast<double>(axis)}}}, {x, filled});
  }
  CopyShared(x.data(), x.shape(), filled.data(), type.shape, width);
  return filled;
}

absl::StatusOr<Tensor> Mover::Cut(const OutputPart& part, const Dims& shape) const {
  if (!part.whole.device().is_host()) {
    ASSIGN_OR_RETURN(const Tensor own, Take(part));
    return Slice(own, Dims(shape.size(), 0), shape);
  }
  ASSIGN_OR_RETURN(Tensor cut, Tensor::Allocate({part.type.dtype, shape}, host_));
  CopyShared(part.whole.data() + part.byte_offset, part.type.shape, cut.data(), shape,
             ByteSize(cut.dtype()));
  return cut;
}

absl::StatusOr<Tensor> Mover::RunOn(const Device& device, const std::string& op, const Attrs& attrs,
                                    std::vector<Tensor> inputs) const {
  RunOptions options;
  for (const std::unique_ptr<Backend>& backend : engine_.config().backends) {
    if (options.backend.empty() && &backend->device() == &device) options.backend = backend->name();
  }
  ASSIGN_OR_RETURN(RunResult result,
                   engine_.RunOp(op, attrs, std::move(inputs), options, {request_context_}));
  return std::move(result.outputs[0]);
}

absl::StatusOr<Tensor> Mover::Slice(const Tensor& x, const Dims& begin, const Dims& size) const {
  return RunOn(x.device(), "Slice", {{"begin", ListOf(begin)}, {"size", ListOf(size)}}, {x});
}

}  // namespace opserve::serving
