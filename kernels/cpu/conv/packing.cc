#include "kernels/cpu/conv/packing.h"

#include <algorithm>

#include "kernels/cpu/conv/winograd_points.h"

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

// Calls `visit` for each element of the packed filters in turn, with its place among the row-major
// weights, or -1 where it only fills a block.
void ForEachPackedWeight(const Dims& places, int64_t groups, int64_t channels, int block,
                         auto visit) {
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < channels; first += block) {
      for (const int64_t place : places) {
        for (int64_t channel = first; channel < first + block; ++channel) {
          visit(channel < channels ? (group * channels + channel) * std::ssize(places) + place
                                   : -1);
        }
      }
    }
  }
}

// `places` has the three rows of each column together.
void PackPoints(const float* source, float* packed, const Dims& places, int64_t groups,
                int64_t channels, int block) {
  const FilterTransform transform = FilterTransformFor(4);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < channels; first += block) {
      for (const auto& factors : transform) {
        for (size_t column = 0; column < places.size(); column += 3) {
          for (int64_t channel = first; channel < first + block; ++channel) {
            const int64_t filter = (group * channels + channel) * std::ssize(places);
            double value = 0;
            for (int row = 0; row < 3 && channel < channels; ++row) {
              value += factors[row] * source[filter + places[column + row]];
            }
            *packed++ = static_cast<float>(value);
          }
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
  const bool has_points = order == FilterOrder::kPointDepthChannelColumn;
  const auto pack = [=](const std::byte* source, std::byte* packed, Stream&) {
    const Dims places = FilterPlaces(geometry, order);
    const auto pack_as = [&]<typename T>(T) {
      T* next = reinterpret_cast<T*>(packed);
      ForEachPackedWeight(places, groups, channels, block, [&](int64_t place) {
        *next++ = place >= 0 ? reinterpret_cast<const T*>(source)[place] : 0;
      });
    };
    if (has_points) {
      PackPoints(reinterpret_cast<const float*>(source), reinterpret_cast<float*>(packed), places,
                 groups, channels, block);
    } else {
      wide.dtype == DType::kFloat64 ? pack_as(double{}) : pack_as(float{});
    }
    return absl::OkStatus();
  };
  const auto unpack = [=](const std::byte* packed, std::byte* source, Stream&) {
    const int64_t width = ByteSize(wide.dtype);
    ForEachPackedWeight(FilterPlaces(geometry, order), groups, channels, block, [&](int64_t place) {
      if (place >= 0) std::copy_n(packed, width, source + place * width);
      packed += width;
    });
    return absl::OkStatus();
  };
  return {.layout = Layout::RowMajor(wide),
          .packing = Packing{
              .format = fmt::format("conv filters {}x{}x{}: order {}, {} groups, blocks of {}",
                                    geometry.depth.taps, geometry.height.taps, geometry.width.taps,
                                    fmt::underlying(order), groups, block),
              .bytes = wide.WithDim(0, groups * RoundUp(channels, block)).byte_size() *
                       (has_points ? 2 : 1),
              .pack = pack,
              .unpack = has_points ? nullptr : decltype(Packing::unpack)(unpack),
          }};
}

Packing Joined(Packing first, Packing second) {
  const int64_t offset = OffsetAfter(first);
  if (!first.unpack && second.unpack) {
    first.unpack = [offset, unpack = std::move(second.unpack)](const std::byte* packed,
                                                               std::byte* source, Stream& stream) {
      return unpack(packed + offset, source, stream);
    };
  }
  return {.format = fmt::format("{}; {}", first.format, second.format),
          .bytes = offset + second.bytes,
          .pack = [offset, first = std::move(first.pack), second = std::move(second.pack)](
                      const std::byte* source, std::byte* packed, Stream& stream) -> absl::Status {
            RETURN_IF_ERROR(first(source, packed, stream));
            return second(source, packed + offset, stream);
          },
          .unpack = std::move(first.unpack)};
}

}  // namespace opserve::cpu
