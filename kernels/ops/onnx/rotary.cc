#include "kernels/ops/lib/rotary.h"

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

struct RotaryEmbedding {
  bool interleaved = false;
  int64_t num_heads = 0, rotary_embedding_dim = 0;

  void Attrs(AttrVisitor& v) {
    v.Optional("interleaved", interleaved, Flag(),
               "Whether a pair is two neighbours, or one element of each half.");
    v.Optional("num_heads", num_heads, Integer{0}, "Needed, and read, only if X has rank 3.");
    v.Optional("rotary_embedding_dim", rotary_embedding_dim, Integer{0},
               "How many first elements of a head turn. 0 stands for all.");
  }

  // [B,S,heads,H] if X has rank 3, and else X itself.
  absl::StatusOr<Expr> Heads(Expr x) const {
    RETURN_IF_ERROR(CheckRank("X", x, 3, 4));
    if (x.rank() == 4) return x;
    if (num_heads == 0 || x.dim(2) % num_heads != 0) {
      return BadAttribute("num_heads", "must divide the last size of X {}, got {}", x.type(),
                          num_heads);
    }
    const TensorType heads{x.dtype(), {x.dim(0), x.dim(1), num_heads, x.dim(2) / num_heads}};
    RETURN_IF_ERROR(CheckSizeFits(heads));
    return x.Reshape(heads.shape);
  }

  absl::StatusOr<Expr> Lower(Expr x, Expr cos_cache, Expr sin_cache,
                             std::optional<Expr> position_ids) const {
    ASSIGN_OR_RETURN(const Expr heads, Heads(x));
    const int64_t turned = rotary_embedding_dim > 0 ? rotary_embedding_dim : heads.dim(3);
    if (turned % 2 != 0 || turned > heads.dim(3)) {
      return BadAttribute("rotary_embedding_dim", "must be even and within a head of {}, got {}",
                          heads.dim(3), turned);
    }
    RETURN_IF_ERROR(CheckRank("cos_cache", cos_cache, position_ids ? 2 : 3));
    RETURN_IF_ERROR(CheckShape("sin_cache", sin_cache, cos_cache.shape(), "that of cos_cache"));
    if (position_ids) RETURN_IF_ERROR(CheckRank("position_ids", *position_ids, 2));
    if (cos_cache.dim(-1) < turned / 2) {
      return BadShape("cos_cache must have {} angles for a token, got {}", turned / 2,
                      cos_cache.type());
    }
    const Expr places = position_ids.value_or(cos_cache);
    const Dims tokens = {x.dim(0), x.dim(-2)};
    if (BroadcastShapes(SizesBefore(places, 2), tokens) != tokens) {
      return BadShape("{} must start with the batch and the tokens of X, {}, got {}",
                      position_ids ? "position_ids" : "cos_cache", tokens, places.type());
    }
    if (x.is_empty()) return x;
    Exprs angles = {cos_cache, sin_cache};
    for (Expr& table : angles) {
      if (position_ids) {
        ASSIGN_OR_RETURN(table, Gather(table, *position_ids, 0));
      }
      table = Unsqueeze(table.Slice(2, 0, turned / 2), x.rank() == 3 ? 2 : 1);
    }
    return Rotate(heads, angles[0], angles[1], interleaved).Reshape(x.shape());
  }
};

}  // namespace

std::vector<OpDef> RotaryOps() {
  return {
      DefineOp(
          {.name = "onnx.RotaryEmbedding",
           .inputs = {Shaped("X", "BNS8"), Shaped("cos_cache", "64"), Shaped("sin_cache", "64"),
                      Optional(Indexing(Shaped(Index("position_ids"), "BS"), '6'))},
           .dtypes = FloatDTypes(),
           .doc = "Turns pairs of elements of X [B,heads,S,H] or [B,S,heads*H] by their token's "
                  "angles. With no position_ids the caches are [B,S,pairs].",
           .domain = kSmall,
           .fails_on_data = true},
          RotaryEmbedding()),
  };
}

}  // namespace opserve::ops::onnx
