// Fourier transforms, their windows, and the mel filter bank.

#include <cmath>
#include <numbers>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/fourier.h"
#include "kernels/ops/lib/operands.h"
#include "kernels/ops/onnx/dtypes.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

using enum Opcode;

absl::Status CheckWithin(std::string_view name, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "{} must be from {} to {}, got {}", name, least, most,
               value);
}

absl::StatusOr<int64_t> KnownWithin(Lowering& lowering, std::string_view name, Expr operand,
                                    int64_t least, int64_t most = Fourier::kMaxLength) {
  ASSIGN_OR_RETURN(const int64_t value, KnownInt(lowering, name, operand));
  RETURN_IF_ERROR(CheckWithin(name, value, least, most));
  return value;
}

absl::Status CheckParts(std::string_view name, Expr x) {
  if (x.dim(-1) == 1 || x.dim(-1) == 2) return absl::OkStatus();
  return BadShape("the last axis of {} must be 1 for real numbers or 2 for complex ones, got {}",
                  name, x.type());
}

struct DftRules {
  bool inverse = false, onesided = false;

  void Attrs(AttrVisitor& v) {
    v.Optional("inverse", inverse, Flag(), "Whether to transform back, dividing by the length.");
    v.Optional("onesided", onesided, Flag(),
               "Whether the spectrum has only dft_length / 2 + 1 bins. The inverse is then real.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr input, std::optional<Expr> dft_length,
                             std::optional<Expr> axis) const {
    RETURN_IF_ERROR(CheckRank("input", input, 2, kMaxRank));
    RETURN_IF_ERROR(CheckParts("input", input));
    ASSIGN_OR_RETURN(const int64_t given, axis ? KnownInt(lowering, "axis", *axis) : -2);
    ASSIGN_OR_RETURN(const int along, ResolveAxis("axis", given, input));
    if (along == input.rank() - 1) {
      return BadAttribute("axis", "must not be the last of input {}, got {}", input.type(), given);
    }
    const int64_t whole = inverse && onesided ? 2 * (input.dim(along) - 1) : input.dim(along);
    ASSIGN_OR_RETURN(const int64_t length,
                     dft_length ? KnownInt(lowering, "dft_length", *dft_length) : whole);
    RETURN_IF_ERROR(CheckWithin("dft_length", length, 1, Fourier::kMaxLength));
    const Fourier transform{along, length, inverse, onesided};
    RETURN_IF_ERROR(ValidateType(transform.ResultOf(input.type())));
    return Dft(input, transform);
  }
};

struct Stft {
  // Such frames are transformed in float64. Vocoders take their phases as atan(imaginary / real),
  // also of bins that all but cancel, which in float32 would often be 0 / 0.
  static constexpr int64_t kMaxShortFrame = 32;

  bool onesided = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("onesided", onesided, Flag(), "Whether to give only frame_length / 2 + 1 bins.");
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr signal, Expr frame_step,
                             std::optional<Expr> window, std::optional<Expr> frame_length) const {
    RETURN_IF_ERROR(CheckRank("signal", signal, 2, 3));
    // PyTorch's exporter leaves out the last axis of a real signal.
    if (signal.rank() == 2) signal = signal.Reshape({signal.dim(0), signal.dim(1), 1});
    RETURN_IF_ERROR(CheckParts("signal", signal));
    if (window) RETURN_IF_ERROR(CheckRank("window", *window, 1));
    ASSIGN_OR_RETURN(const int64_t step,
                     KnownWithin(lowering, "frame_step", frame_step, 1, INT64_MAX));
    const int64_t whole = window ? window->dim(0) : signal.dim(1);
    ASSIGN_OR_RETURN(const int64_t length,
                     frame_length ? KnownInt(lowering, "frame_length", *frame_length) : whole);
    RETURN_IF_ERROR(CheckWithin("frame_length", length, 1, Fourier::kMaxLength));
    if (window) RETURN_IF_ERROR(CheckShape("window", *window, {length}, "that of a frame"));
    if (length > signal.dim(1)) {
      return BadShape("signal {} is shorter than one frame of {}", signal.type(), length);
    }
    const Fourier transform{.axis = 2, .length = length, .onesided = onesided};
    const int64_t count = 1 + (signal.dim(1) - length) / step;
    RETURN_IF_ERROR(ValidateType({signal.dtype(), {signal.dim(0), count, length, 2}}));
    const DType wide = length <= kMaxShortFrame ? DType::kFloat64 : AccumulatorOf(signal.dtype());
    Expr frames = Frames(signal, length, step).Cast(wide);
    if (window) frames = frames * window->Cast(wide).AlongAxis(2, 4);
    return Dft(frames, transform).Cast(signal.dtype());
  }
};

struct Table {
  DType output_datatype = DType::kFloat32;

  void Attrs(AttrVisitor& v) {
    v.Optional("output_datatype", output_datatype, NumberedDType(), "The result's dtype.");
  }
  absl::Status Check() const {
    if (output_datatype != DType::kBool) return absl::OkStatus();
    return BadAttribute("output_datatype", "must be a number, got bool");
  }
};

// a0 - a1 cos(t) + a2 cos(2t), over one turn.
struct CosineWindow : Table {
  double a0, a1, a2;
  bool periodic = true;

  void Attrs(AttrVisitor& v) {
    v.Optional("periodic", periodic, Flag(),
               "Whether it is the symmetric window of size + 1 without its last element.");
    Table::Attrs(v);
  }
  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr size) const {
    ASSIGN_OR_RETURN(const int64_t count, KnownWithin(lowering, "size", size, 0));
    const int64_t period = periodic ? count : count - 1;
    if (period <= 0) return Full(lowering, {output_datatype, {count}}, 1);
    const Expr turn = Arange(lowering, count).Cast(DType::kFloat64) / period;
    const Expr cosine = (turn * (2 * std::numbers::pi)).Apply(kCos);
    return (a0 - a1 * cosine + a2 * (2 * cosine * cosine - 1)).Cast(output_datatype);
  }
};

struct MelWeightMatrix : Table {
  static double Mel(double hertz) { return 2595 * std::log10(1 + hertz / 700); }
  static double Hertz(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

  absl::StatusOr<Expr> Lower(Lowering& lowering, Expr num_mel_bins, Expr dft_length,
                             Expr sample_rate, Expr lower_edge, Expr upper_edge) const {
    ASSIGN_OR_RETURN(const int64_t bands,
                     KnownWithin(lowering, "num_mel_bins", num_mel_bins, 0, kMaxKnownValues));
    ASSIGN_OR_RETURN(const int64_t length, KnownWithin(lowering, "dft_length", dft_length, 1));
    ASSIGN_OR_RETURN(const int64_t rate, KnownWithin(lowering, "sample_rate", sample_rate, 1));
    ASSIGN_OR_RETURN(const double lower, KnownReal(lowering, "lower_edge_hertz", lower_edge));
    ASSIGN_OR_RETURN(const double upper, KnownReal(lowering, "upper_edge_hertz", upper_edge));
    const auto bin_of = [&](double hertz) {
      return std::floor(static_cast<double>(length + 1) * hertz / static_cast<double>(rate));
    };
    const double last_bin = std::floor(static_cast<double>(length + 1) / 2);
    if (!(lower >= 0 && lower <= upper && bin_of(upper) <= last_bin)) {
      return Error(Reason::kInvalidRequest,
                   "lower_edge_hertz and upper_edge_hertz must be in order, from 0 to half the "
                   "sample_rate of {}, got {} and {}",
                   rate, lower, upper);
    }
    // ONNX divides the range by the number of corners, so the last is one step short of `upper`.
    std::vector<double> corners(bands + 2);
    const double step = (Mel(upper) - Mel(lower)) / static_cast<double>(corners.size());
    for (size_t i = 0; i < corners.size(); ++i) {
      corners[i] = bin_of(Hertz(Mel(lower) + step * static_cast<double>(i)));
    }
    // Each weight is one quotient of whole numbers, which rounds alike wherever those are exact.
    const DType dtype = output_datatype == DType::kFloat32 && length < (1 << 24) ? output_datatype
                                                                                 : DType::kFloat64;
    const Expr all = Vector(lowering, dtype, corners);
    const Expr left = all.Slice(0, 0, bands), peak = all.Slice(0, 1, bands),
               right = all.Slice(0, 2, bands);
    const Expr bin = Arange(lowering, length / 2 + 1, dtype).AlongAxis(0, 2);
    const Expr slopes =
        Min((bin - left) / Max(peak - left, 1), (right - bin) / Max(right - peak, 1));
    return Max(slopes, Equal(bin, peak)).Cast(output_datatype);
  }
};

OpDef DefineWindow(std::string_view name, std::string_view doc, double a0, double a1, double a2) {
  return DefineOp({.name = name,
                   .inputs = {Within(Shaped(Index("size"), ""), {2, 40, Domain::Edges::kNone})},
                   .dtypes = IndexDTypes(),
                   .doc = doc},
                  CosineWindow{{}, a0, a1, a2});
}

}  // namespace

std::vector<OpDef> SignalOps() {
  return {
      DefineOp({.name = "onnx.DFT",
                .inputs = {"input", Optional(Index("dft_length")), Optional(Index("axis"))},
                .dtypes = FloatDTypes(),
                .doc = "The discrete Fourier transform along axis, by default -2. The last axis "
                       "holds a real part, and perhaps an imaginary one.",
                .domain = kSmall},
               DftRules()),
      DefineOp({.name = "onnx.STFT",
                .inputs = {"signal", Index("frame_step"), Optional("window"),
                           Optional(Index("frame_length"))},
                .dtypes = FloatDTypes(),
                .doc = "The DFT of each windowed frame of signal [B,L,1], [B,L,2] or [B,L], as "
                       "[B,frames,bins,2].",
                .domain = kSmall},
               Stft()),
      DefineWindow("onnx.HannWindow", "The Hann window.", 0.5, 0.5, 0),
      DefineWindow("onnx.HammingWindow", "The Hamming window, whose constant term is 25/46.",
                   25.0 / 46, 21.0 / 46, 0),
      DefineWindow("onnx.BlackmanWindow", "The Blackman window.", 0.42, 0.5, 0.08),
      DefineOp({.name = "onnx.MelWeightMatrix",
                .inputs = {Index("num_mel_bins"), Index("dft_length"), Index("sample_rate"),
                           Exact("lower_edge_hertz", FloatDTypes()),
                           Exact("upper_edge_hertz", FloatDTypes())},
                .dtypes = FloatDTypes(),
                .doc = "Triangular filters [dft_length / 2 + 1, num_mel_bins] on the mel scale."},
               MelWeightMatrix()),
  };
}

}  // namespace opserve::ops::onnx
