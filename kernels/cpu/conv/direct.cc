#include "kernels/cpu/conv/direct.h"

#include "kernels/cpu/conv/direct_plan.h"
#include "kernels/cpu/conv/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/direct.cc"
#include <hwy/foreach_target.h>  // Before the headers that are read once per target.

#include "kernels/cpu/conv/direct_stage-inl.h"
#include "kernels/cpu/conv/direct_tiles-inl.h"
#include "kernels/cpu/conv/direct_winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opserve::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
using PlaneFunction = void (*)(const PlaneWork<T>&, const ConvOutput<T>&);

template <typename T>
PlaneFunction<T> PlaneFunctionFor(const DirectPlan& plan) {
  if (plan.tile_channels() > 1) return ConvolveSlots<T, kTileChannels, kChannelTileVectors>;
  // Float64 is too rare to be worth the code.
  if constexpr (std::is_same_v<T, float>) {
    static constexpr PlaneFunction<T> kByTaps[] = {ConvolveRows<T, 2>, ConvolveRows<T, 3>,
                                                   ConvolveRows<T, 4>, ConvolveRows<T, 5>,
                                                   ConvolveRows<T, 6>, ConvolveRows<T, 7>};
    static_assert(std::size(kByTaps) == kMaxRowTileTaps - 1);
    if (plan.tile == Tile::kRows) return kByTaps[plan.geometry.height.taps - 2];
  }
  return ConvolveSlots<T, 1, kVectorTileVectors>;
}

// Computes boxes on one thread.
template <typename T>
class BoxWorker {
 public:
  BoxWorker(const DirectPlan& plan, const KernelArgs& args, std::byte* scratch)
      : plan_(plan),
        x_(args.inputs[0]),
        weights_(args.inputs[1]),
        bias_(reinterpret_cast<const T*>(EpilogueArgs(plan.epilogue, args).bias)),
        scratch_(scratch),
        staged_(reinterpret_cast<T*>(scratch)),
        read_(reinterpret_cast<T*>(scratch + plan.scratch.transformed)),
        slots_(reinterpret_cast<Slot*>(scratch + plan.scratch.slots)),
        stage_(StageFunctionFor(plan.dtype)),
        convolve_(PlaneFunctionFor<T>(plan)),
        output_(plan.dtype, plan.epilogue, args),
        work_{.row_pitch = plan.row_pitch(),
              .slots = slots_,
              .output_row_pitch = plan.geometry.width.out,
              .output_channel_pitch = plan.geometry.out_pixels()} {}

  // Boxes are numbered as [column][image][plane][row], so their width seldom changes.
  void Run(int64_t begin, int64_t end) {
    const Extent &box = plan_.box, &boxes = plan_.boxes;
    const int64_t images = plan_.geometry.batch * plan_.geometry.groups;
    BoxPlace place{.image = begin / boxes.height / boxes.depth % images,
                   .plane = begin / boxes.height % boxes.depth * box.depth,
                   .row = begin % boxes.height * box.height,
                   .column = begin / boxes.height / boxes.depth / images * box.width};
    // Lanes that are never stored still read this, and stray subnormals would slow them.
    std::fill_n(read_ + plan_.geometry.in_channels * plan_.read_channel_pitch(), plan_.lanes, T{0});
    if (is_winograd()) std::fill_n(staged_ + plan_.staged_pixels(), plan_.lanes, T{0});

    for (int64_t i = begin; i < end; ++i) {
      ListSlots(place);
      const BoxPlace next = After(place);
      stage_(plan_, x_, place, InputIndex(next) - InputIndex(place), staged_);
      if constexpr (std::is_same_v<T, float>) {
        if (is_winograd()) ConvolveGuarded(place);
      }
      if (!is_winograd()) Convolve(place);
      place = next;
    }
  }

 private:
  using StageFunction = decltype(&Stager<T>::Stage);

  static StageFunction StageFunctionFor(DType dtype) {
    return VisitStored<T>(
        dtype, []<typename Stored>(std::type_identity<Stored>) { return &Stager<Stored>::Stage; });
  }

  bool is_winograd() const { return plan_.tile == Tile::kWinograd; }

  BoxPlace After(BoxPlace place) const {
    const ConvGeometry& g = plan_.geometry;
    if (StepAndWrap(place.row, plan_.box.height, g.height.out) &&
        StepAndWrap(place.plane, plan_.box.depth, g.depth.out) &&
        StepAndWrap(place.image, 1, g.batch * g.groups)) {
      place.column += plan_.box.width;
    }
    return place;
  }

  // Roughly where in x a box's input starts, for prefetching.
  int64_t InputIndex(const BoxPlace& place) const {
    const ConvGeometry& g = plan_.geometry;
    const auto pixel = [](const ConvAxis& axis, int64_t output) {
      return std::min(output * axis.stride, axis.in);
    };
    const int64_t plane = place.image * g.in_channels * g.depth.in + pixel(g.depth, place.plane);
    return (plane * g.height.in + pixel(g.height, place.row)) * g.width.in +
           pixel(g.width, place.column);
  }

  // A row's last vector moves back to overlap the one before, so only narrow boxes need masks.
  void ListSlots(const BoxPlace& place) {
    const ConvGeometry& g = plan_.geometry;
    int64_t rows = std::min(plan_.box.height, g.height.out - place.row);
    int64_t width = std::min(plan_.box.width, g.width.out - place.column);
    if (plan_.joins_rows) width *= std::exchange(rows, 1);
    work_.rows = rows;
    work_.slot_count =
        (is_winograd() ? CeilDiv(rows, kWinogradRows) : rows) * CeilDiv(width, plan_.lanes);
    if (width == listed_width_) return;

    listed_width_ = width;
    work_.lanes = std::min<int64_t>(plan_.lanes, width);
    work_.slots_per_row = CeilDiv(width, plan_.lanes);
    Slot* slot = slots_;
    for (int64_t row = 0; row < (plan_.joins_rows ? 1 : plan_.box.height);
         row += is_winograd() ? kWinogradRows : 1) {
      const int64_t read_row = is_winograd() ? row / kWinogradRows * kWinogradPoints : row;
      for (int64_t start = 0; start < width; start += plan_.lanes) {
        const int64_t pixel = std::min(start, width - work_.lanes);
        *slot++ = {read_row * work_.row_pitch + pixel, row * work_.output_row_pitch + pixel, row};
      }
    }
  }

  int64_t EndPlane(const BoxPlace& place) const {
    return std::min(place.plane + plan_.box.depth, plan_.geometry.depth.out);
  }

  // Those of `offsets`, which are listed by depth, that an output plane has inside the input.
  std::span<const int64_t> Inside(const Dims& offsets, int64_t plane) const {
    const auto [first_tap, end_tap] = TapsInside(plan_.geometry.depth, plane);
    const int64_t per_tap = std::ssize(offsets) / plan_.geometry.depth.taps;
    return std::span(offsets).subspan(first_tap * per_tap, (end_tap - first_tap) * per_tap);
  }

  // Points `work` at a tile of channels of a plane. A packed filter has `points` sets of taps.
  HWY_INLINE void Aim(PlaneWork<T>& work, const BoxPlace& place, int64_t plane, int64_t channel,
                      const Dims& offsets, const std::byte* weights, int64_t points) const {
    const ConvGeometry& g = plan_.geometry;
    const int64_t group = place.image % g.groups;
    const int64_t block = plan_.tile_channels(), taps = std::ssize(offsets);
    work.channels = std::min(block, g.out_channels - channel);
    for (int64_t i = 0; bias_ != nullptr && i < work.channels; ++i) {
      work.bias[i] = bias_[group * g.out_channels + channel + i];
    }
    work.tap_offsets = Inside(offsets, plane);
    work.point_weights = taps * block;
    work.weights = reinterpret_cast<const T*>(weights) +
                   (group * plan_.packed_channels() + channel) * points * taps +
                   (work.tap_offsets.data() - offsets.data()) * block;
    work.output = (place.image * g.out_channels + channel) * work.output_channel_pitch +
                  (plane * g.height.out + place.row) * g.width.out + place.column;
  }

  void Convolve(const BoxPlace& place) {
    for (int64_t channel = 0; channel < plan_.geometry.out_channels;
         channel += plan_.tile_channels()) {
      for (int64_t plane = place.plane; plane < EndPlane(place); ++plane) {
        work_.staged = staged_ + (plane - place.plane) * plan_.plane_pitch();
        Aim(work_, place, plane, channel, plan_.tap_offsets, weights_, 1);
        convolve_(work_, output_);
      }
    }
  }

  // Tile::kWinograd.
  void ConvolveGuarded(const BoxPlace& place) {
    const auto& guard = *reinterpret_cast<const WinogradGuard*>(weights_ + plan_.guard_at);
    auto* const peaks = reinterpret_cast<int32_t*>(scratch_ + plan_.scratch.peaks);
    Slot* const admitted = reinterpret_cast<Slot*>(scratch_ + plan_.scratch.admitted);
    Slot* const rejected = reinterpret_cast<Slot*>(scratch_ + plan_.scratch.rejected);
    FindPeaks(plan_, guard, staged_, peaks);
    TransformRows(plan_, staged_, read_);

    PlaneWork<T> fast = work_, plain = work_;
    fast.slots = admitted;
    plain.slots = rejected;
    for (int64_t plane = place.plane; plane < EndPlane(place); ++plane) {
      const int64_t start = (plane - place.plane) * plan_.plane_pitch(), pitch = work_.row_pitch;
      const std::span<const int64_t> offsets = Inside(plan_.peak_offsets, plane);
      fast.staged = read_ + (plane - place.plane) * plan_.read_plane_pitch();
      plain.staged = staged_ + start;
      fast.slot_count = plain.slot_count = 0;
      for (const Slot& slot : std::span(slots_, work_.slot_count)) {
        const int64_t rows = std::min<int64_t>(kWinogradRows, work_.rows - slot.row);
        const int64_t pixel = slot.output + slot.row * (pitch - work_.output_row_pitch);
        if (!RejectsAny(guard, peaks + start + pixel, offsets, pitch, plan_.geometry.height,
                        place.row + slot.row, work_.lanes)) {
          admitted[fast.slot_count++] = slot;
          continue;
        }
        for (int64_t i = 0; i < rows; ++i) {
          rejected[plain.slot_count++] = {pixel + i * pitch,
                                          slot.output + i * work_.output_row_pitch, slot.row + i};
        }
      }
      for (int64_t channel = 0; channel < plan_.geometry.out_channels; channel += kTileChannels) {
        Aim(fast, place, plane, channel, plan_.point_offsets, weights_, kWinogradPoints);
        ConvolvePoints(fast, output_);
        if (plain.slot_count == 0) continue;
        Aim(plain, place, plane, channel, plan_.tap_offsets, weights_ + plan_.plain_weights_at, 1);
        convolve_(plain, output_);
      }
    }
  }

  static std::pair<int64_t, int64_t> TapsInside(const ConvAxis& axis, int64_t output) {
    const auto is_inside = [&](int64_t tap) {
      return axis.contains(axis.origin(output) + tap * axis.dilation);
    };
    int64_t begin = 0, end = axis.taps;
    while (begin < end && !is_inside(begin)) ++begin;
    while (begin < end && !is_inside(end - 1)) --end;
    return {begin, end};
  }

  const DirectPlan& plan_;
  const std::byte* const x_;
  const std::byte* const weights_;
  const T* const bias_;
  std::byte* const scratch_;
  T* const staged_;
  T* const read_;  // What the tiles read: the staged box, or its transform.
  Slot* const slots_;
  const StageFunction stage_;
  const PlaneFunction<T> convolve_;
  const ConvOutput<T> output_;
  PlaneWork<T> work_;
  int64_t listed_width_ = 0;
};

template <typename T>
void RunBoxes(const DirectPlan& plan, const KernelArgs& args, std::byte* scratch, int64_t begin,
              int64_t end) {
  BoxWorker<T>(plan, args, scratch).Run(begin, end);
}

template <typename T>
DirectRoutine DirectRoutineOf() {
  return {kLanes<hn::ScalableTag<T>>, RunBoxes<T>};
}

DirectRoutine ChooseDirectRoutine(DType dtype) {
  return dtype == DType::kFloat64 ? DirectRoutineOf<double>() : DirectRoutineOf<float>();
}

}  // namespace
}  // namespace opserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::cpu {

HWY_EXPORT(ChooseDirectRoutine);

KernelOr PrepareDirectConv(const KernelRequest& request, const ConvGeometry& geometry,
                           ThreadPool& pool) {
  const auto& conv = std::get<prim::Conv>(request.primitive);
  const DType dtype = request.output.dtype;
  const DirectRoutine routine = HWY_DYNAMIC_DISPATCH(ChooseDirectRoutine)(dtype);
  DirectPlan plan(geometry, dtype, conv.epilogue, routine.lanes, pool.thread_count(),
                  MayUseWinograd(request));
  const bool is_winograd = plan.tile == Tile::kWinograd;

  KernelSpec spec =
      KernelSpec::RowMajor(fmt::format("{} {}{}", geometry.is_depthwise() ? "depthwise" : "direct",
                                       fmt::join(conv.window.size, "x"),
                                       is_winograd ? ", Winograd along the height" : ""),
                           request);
  const auto weights = [&](FilterOrder order) {
    return BlockedWeights(request.inputs[1], plan.geometry, order, plan.tile_channels());
  };
  spec.inputs[1] = weights(FilterOrder::kDepthChannelColumnRow);
  if (is_winograd) {
    const Packing points = *weights(FilterOrder::kPointDepthChannelColumn).packing;
    const Packing filters = Joined(points, *spec.inputs[1].packing);
    plan.plain_weights_at = OffsetAfter(points);
    plan.guard_at = OffsetAfter(filters);
    spec.inputs[1].packing = Joined(filters, GuardPacking(request.inputs[1]));
  }
  if (conv.epilogue.bias) spec.inputs[2].layout.dtype = AccumulatorOf(dtype);
  spec.scratch_bytes = plan.scratch.end * pool.thread_count();

  return MakeKernel(
      std::move(spec), [plan = std::move(plan), routine, &pool](const KernelArgs& args, Stream&) {
        pool.ParallelFor(
            plan.box_count(), plan.box_cost(), [&](int64_t begin, int64_t end, int worker) {
              routine.run(plan, args, args.scratch + worker * plan.scratch.end, begin, end);
            });
        return absl::OkStatus();
      });
}

}  // namespace opserve::cpu
#endif  // HWY_ONCE
