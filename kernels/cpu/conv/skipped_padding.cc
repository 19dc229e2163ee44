#include "kernels/cpu/conv/skipped_padding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/conv/packing.h"

namespace opserve::cpu {
namespace {

// Of element `index`, counted in row-major order.
int64_t OffsetOf(const Layout& layout, int64_t index) {
  int64_t offset = 0;
  for (int axis = layout.rank() - 1; axis >= 0; index /= layout.shape[axis--]) {
    offset += index % layout.shape[axis] * layout.strides[axis];
  }
  return offset;
}

Packing AsItIs(const Layout& weights) {
  const int64_t bytes = weights.byte_size();
  const auto copy = [bytes](const std::byte* from, std::byte* to, Stream&) {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  };
  return {"copy", bytes, copy, copy};
}

// A flag for whether any weight is not finite. If so, flags for [filter][tap] follow.
Packing NonFiniteTaps(const Layout& weights, int64_t taps) {
  const int64_t count = weights.element_count(), filter_size = count / weights.dim(0);
  const int64_t flag_count = 1 + weights.dim(0) * taps;
  const auto pack = [=](const std::byte* source, std::byte* packed, Stream&) {
    bool* const flags = reinterpret_cast<bool*>(packed);
    VisitDType(weights.dtype, [&]<typename T>(std::type_identity<T>) {
      const T* const values = reinterpret_cast<const T*>(source);
      const auto is_finite = [](T value) { return std::isfinite(static_cast<double>(value)); };
      std::fill_n(flags, flag_count, false);
      flags[0] = !std::all_of(values, values + count, is_finite);
      for (int64_t i = 0; flags[0] && i < count; ++i) {
        flags[1 + i / filter_size * taps + i % taps] |= !is_finite(values[OffsetOf(weights, i)]);
      }
    });
    return absl::OkStatus();
  };
  return {"non-finite taps", flag_count, pack};
}

// Both are counted in row-major order.
bool MeetsPadding(const ConvGeometry& g, int64_t tap, int64_t pixel) {
  for (const ConvAxis& axis : {g.width, g.height, g.depth}) {
    if (!axis.contains(axis.origin(pixel % axis.out) + tap % axis.taps * axis.dilation))
      return true;
    tap /= axis.taps;
    pixel /= axis.out;
  }
  return false;
}

void WriteNans(const ConvGeometry& g, const bool* flags, const Layout& output, std::byte* y) {
  VisitDType(output.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (!std::is_integral_v<T>) {
      for (int64_t plane = 0; plane < output.dim(0) * output.dim(1); ++plane) {
        for (int64_t tap = 0; tap < g.taps(); ++tap) {
          if (!flags[plane % output.dim(1) * g.taps() + tap]) continue;
          for (int64_t pixel = 0; pixel < g.out_pixels(); ++pixel) {
            if (!MeetsPadding(g, tap, pixel)) continue;
            reinterpret_cast<T*>(y)[OffsetOf(output, plane * g.out_pixels() + pixel)] =
                static_cast<T>(NAN);
          }
        }
      }
    }
  });
}

}  // namespace

std::unique_ptr<Kernel> WithSkippedPadding(std::unique_ptr<Kernel> kernel, const ConvGeometry& g) {
  if (!g.depth.is_padded() && !g.height.is_padded() && !g.width.is_padded()) return kernel;
  KernelSpec spec = kernel->spec();
  InputSpec& weights = spec.inputs[1];
  Packing own = weights.packing.value_or(AsItIs(weights.layout));
  const int64_t offset = OffsetAfter(own);
  weights.packing = Joined(std::move(own), NonFiniteTaps(weights.layout, g.taps()));
  return MakeKernel(std::move(spec),
                    [g, offset, inner = std::shared_ptr(std::move(kernel))](
                        const KernelArgs& args, Stream& stream) -> absl::Status {
                      RETURN_IF_ERROR(inner->Run(args, stream));
                      const bool* const flags =
                          reinterpret_cast<const bool*>(args.inputs[1] + offset);
                      if (flags[0]) WriteNans(g, flags + 1, inner->spec().output, args.output);
                      return absl::OkStatus();
                    });
}

}  // namespace opserve::cpu
