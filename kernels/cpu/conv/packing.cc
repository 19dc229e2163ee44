#include "kernels/cpu/conv/packing.h"

namespace opserve::cpu {
namespace {

// For each element of a packed filter, its place in a row-major one.
Dims FilterPlaces(const ConvGeometry& g, FilterOrder order) {
  const int64_t channels = g.in_channels, taps = g.taps();
  const int64_t rows = g.height.taps, columns = g.width.taps;
  Dims places(channels * taps);
  for (int64_t place = 0; place < channels * taps; ++place) {
    const int64_t channel = place / taps, tap = place % taps;
    const int64_t plane = tap / (rows * columns), row = tap / columns % rows;
    places[order == FilterOrder::kTapChannel
               ? tap * channels + channel
               : ((plane * channels + channel) * columns + tap % columns) * rows + row] = place;
  }
  return places;
}

template <typename T>
void Pack(const T* source, T* packed, const Dims& places, int64_t groups, int64_t channels,
          int block) {
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < channels; first += block) {
      for (const int64_t place : places) {
        for (int64_t channel = first; channel < first + block; ++channel) {
          *packed++ =
              channel < channels ? source[(group * channels + channel) * places.size() + place] : 0;
        }
      }
    }
  }
}

}  // namespace

InputSpec BlockedWeights(const TensorType& weight, const ConvGeometry& geometry, FilterOrder order,
                         int block) {
  const TensorType wide = weight.WithDType(AccumulatorOf(weight.dtype));
  const int64_t groups = geometry.groups, channels = geometry.out_channels;
  const auto pack = [=](const std::byte* source, std::byte* packed, Stream&) {
    const Dims places = FilterPlaces(geometry, order);
    const auto pack_as = [&]<typename T>(T) {
      Pack(reinterpret_cast<const T*>(source), reinterpret_cast<T*>(packed), places, groups,
           channels, block);
    };
    wide.dtype == DType::kFloat64 ? pack_as(double{}) : pack_as(float{});
    return absl::OkStatus();
  };
  return {.layout = Layout::RowMajor(wide),
          .packing = Packing{
              .format = fmt::format("conv filters {}x{}x{}: order {}, {} groups, blocks of {}",
                                    geometry.depth.taps, geometry.height.taps, geometry.width.taps,
                                    fmt::underlying(order), groups, block),
              .bytes = wide.WithDim(0, groups * RoundUp(channels, block)).byte_size(),
              .pack = pack,
          }};
}

}  // namespace opserve::cpu
