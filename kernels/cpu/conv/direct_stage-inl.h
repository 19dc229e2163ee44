// Stages the input of the direct convolution, as direct_plan.h describes.
//
// Like Highway's headers, it is read once per target.
#if defined(OPSERVE_CPU_CONV_DIRECT_STAGE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSERVE_CPU_CONV_DIRECT_STAGE_INL_H_
#undef OPSERVE_CPU_CONV_DIRECT_STAGE_INL_H_
#else
#define OPSERVE_CPU_CONV_DIRECT_STAGE_INL_H_
#endif

#include <algorithm>

#include "kernels/cpu/conv/direct_plan.h"
#include "kernels/cpu/conv/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {

// Where a box starts: among the groups of all images, and in outputs.
struct BoxPlace {
  int64_t image = 0, plane = 0, row = 0, column = 0;
};

// Stages the boxes of a tensor of `Stored` elements.
template <typename Stored>
class Stager {
 public:
  using T = Wide<Stored>;

  // Planes of padding are left out, since no tile reads them. Meanwhile, the pixels that lie
  // `ahead` elements further on are fetched into the cache.
  static void Stage(const DirectPlan& plan, const std::byte* x, const BoxPlace& place,
                    int64_t ahead, T* to) {
    const Stager stager(plan, reinterpret_cast<const Stored*>(x), place, ahead);
    const ConvGeometry& g = plan.geometry;
    for (int64_t i = 0; i < g.in_channels; ++i) {
      const int64_t channel = place.image * g.in_channels + i;
      for (const int64_t start : plan.depth.run_starts) {
        for (int64_t j = 0; j < plan.depth.length; ++j, to += plan.plane_pitch()) {
          const int64_t plane = g.depth.origin(place.plane + j) + start;
          if (!g.depth.contains(plane)) continue;
          stager.StagePlane((channel * g.depth.in + plane) * g.height.in * g.width.in, to);
        }
      }
    }
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  struct Range {
    int64_t begin, end;
  };

  // Input rows that are evenly spaced, and where they are staged.
  struct Rows {
    int64_t first;  // The index in x of the first one's first element.
    int64_t step, count;
    T* to;
  };

  Stager(const DirectPlan& plan, const Stored* x, const BoxPlace& place, int64_t ahead)
      : plan_(plan),
        x_(x),
        top_(plan.geometry.height.origin(place.row)),
        left_(plan.geometry.width.origin(place.column)),
        ahead_(ahead) {}

  // The `j` below `length` for which `start + j * stride` is inside the input.
  static HWY_INLINE Range PixelsInside(const ConvAxis& axis, int64_t start, int64_t length) {
    const auto first_at = [&](int64_t pixel) {
      if (pixel <= start) return int64_t{0};
      return std::min(length,
                      axis.stride == 1 ? pixel - start : CeilDiv(pixel - start, axis.stride));
    };
    return {first_at(0), first_at(axis.in)};
  }

  // `plane` is the index in x of its first element.
  HWY_INLINE void StagePlane(int64_t plane, T* to) const {
    const ConvGeometry& g = plan_.geometry;
    const int64_t pitch = plan_.row_pitch(), length = plan_.height.length;
    for (const int64_t start : plan_.height.run_starts) {
      const auto [begin, end] = PixelsInside(g.height, top_ + start, length);
      for (int64_t run = 0; end - begin < length && run < plan_.width.runs(); ++run) {
        T* const rows = to + run * plan_.run_pitch();
        std::fill(rows, rows + begin * pitch, T{0});
        std::fill(rows + end * pitch, rows + length * pitch, T{0});
      }
      if (begin < end) {
        StageRows({.first = plane + (top_ + start + begin * g.height.stride) * g.width.in,
                   .step = std::min(g.height.stride, g.height.in) * g.width.in,
                   .count = end - begin,
                   .to = to + begin * pitch});
      }
      to += length * pitch;
    }
  }

  HWY_INLINE void StageRows(Rows rows) const {
    const StagedAxis& width = plan_.width;
    for (int64_t run = 0; run < width.runs(); run += width.phases) {
      const int64_t left = left_ + width.run_starts[run];
      switch (plan_.geometry.width.stride) {
        case 1: LoadRuns<1>(rows, left); break;
        case 2: LoadRuns<2>(rows, left); break;
        case 3: LoadRuns<3>(rows, left); break;
        case 4: LoadRuns<4>(rows, left); break;
        default: GatherRuns(rows, left);
      }
      rows.to += width.phases * plan_.run_pitch();
    }
  }

  // Stages one set of runs, whose first pixel is `left` in each row. Loads stray into other rows,
  // where masks clear them. Only rows at the two ends of the tensor have to go pixel by pixel.
  template <int kStride>
  HWY_NOINLINE void LoadRuns(Rows rows, int64_t left) const {
    const int64_t pitch = plan_.row_pitch(), length = std::max(pitch, kLanes<D>);
    for (; rows.count > 0 && rows.first + left < 0; --rows.count) {
      GatherRuns({rows.first, rows.step, 1, rows.to}, left);
      rows.first += rows.step;
      rows.to += pitch;
    }
    for (; rows.count > 0; --rows.count) {
      const int64_t last = rows.first + (rows.count - 1) * rows.step;
      if (last + left + kStride * length <= plan_.input_size) break;
      GatherRuns({last, rows.step, 1, rows.to + (rows.count - 1) * pitch}, left);
    }
    if (rows.count == 0) return;

    constexpr int64_t kSpan = kStride * kLanes<D>;
    const int64_t phases = plan_.width.phases, run_pitch = plan_.run_pitch(), ahead = ahead_;
    for (int64_t start = 0; start < length; start += kLanes<D>) {
      const int64_t j = std::min(start, length - kLanes<D>), pixel = left + j * kStride;
      V masks[kStride];
      OPSERVE_UNROLL
      for (int phase = 0; phase < kStride; ++phase)
        masks[phase] = InsideRow<kStride>(D(), pixel + phase, plan_.geometry.width.in);
      const Stored* from = x_ + (rows.first + pixel);
      for (T *to = rows.to + j, *end = to + rows.count * pitch; to != end; to += pitch) {
        Prefetch<kSpan * sizeof(Stored)>(from + ahead);
        V v[kStride];
        LoadPhases(D(), from, v);
        from += rows.step;
        OPSERVE_UNROLL
        for (int phase = 0; phase < kStride; ++phase) {
          if (phase > 0 && phase >= phases) break;
          const V pixels = hn::And(v[phase], masks[phase]);
          if (pitch >= kLanes<D>) [[likely]] {
            hn::StoreU(pixels, D(), to + phase * run_pitch);
          } else {
            hn::StoreN(pixels, D(), to + phase * run_pitch, pitch);
          }
        }
      }
    }
  }

  // As LoadRuns, for any stride.
  HWY_NOINLINE void GatherRuns(const Rows& rows, int64_t left) const {
    const ConvAxis axis = plan_.geometry.width;
    const int64_t length = plan_.width.length, ahead = ahead_;
    for (int64_t phase = 0; phase < plan_.width.phases; ++phase) {
      const auto [begin, end] = PixelsInside(axis, left + phase, length);
      for (int64_t row = 0; row < rows.count; ++row) {
        T* const to = rows.to + phase * plan_.run_pitch() + row * length;
        const int64_t first = rows.first + row * rows.step + left + phase;
        if (end - begin < length) std::fill_n(to, length, T{0});
        for (int64_t j = begin; j < end; ++j) {
          const Stored* const from = x_ + (first + j * axis.stride);
          if (phase == 0) Prefetch<1>(from + ahead);
          to[j] = static_cast<T>(*from);
        }
      }
    }
  }

  const DirectPlan& plan_;
  const Stored* const x_;
  const int64_t top_, left_;  // The input pixel under the first tap of the box's first output.
  const int64_t ahead_;
};

}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // OPSERVE_CPU_CONV_DIRECT_STAGE_INL_H_
