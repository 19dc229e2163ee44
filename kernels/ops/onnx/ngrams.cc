#include <algorithm>
#include <utility>

#include "kernels/ops/define_op.h"
#include "kernels/ops/lib/checks.h"
#include "kernels/ops/lib/index.h"
#include "kernels/ops/lib/search.h"
#include "kernels/ops/lib/shape.h"
#include "kernels/ops/onnx/families.h"

namespace opserve::ops::onnx {
namespace {

// The position of each key among the ascending int64 `known`, or their number if it is not there.
Expr Find(const Dims& known, Expr keys) {
  const Expr table = Ints(keys.builder(), known), missing = keys.Scalar(std::ssize(known));
  const Expr places = Min(SearchSorted(table, keys, /*right=*/false), missing - 1);
  return Where(Equal(table.Gather(places, 0), keys), places, missing);
}

Dims SortedSet(Dims values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

int64_t PositionIn(const Dims& sorted, int64_t value) {
  return std::ranges::lower_bound(sorted, value) - sorted.begin();
}

// The pool is searched as a trie, a level at a time. A level's key for a prefix is the position of
// its parent in the level before, times the radix, plus that of its last token in the vocabulary.
struct TfIdfVectorizer {
  // Each length adds nodes.
  static constexpr int64_t kMaxLength = 64;

  struct Ngram {
    int64_t start, length;  // In the pool.
    int64_t column;
    int64_t prefix = 0;  // Its position in the level that was built last.
  };

  std::string mode = "TF";
  int64_t min_gram_length = 1, max_gram_length = 1, max_skip_count = 0;
  Dims ngram_counts, ngram_indexes, pool;
  std::vector<double> weights;

  void Attrs(AttrVisitor& v) {
    constexpr int64_t kExact = (int64_t{1} << 53) - 1;  // In an attribute, which is a double.
    v.Required("mode", mode, OneOf{{"TF", "IDF", "TFIDF"}},
               "Counts, weights where a count is not 0, or their products.");
    v.Required("min_gram_length", min_gram_length, Integer{1, kMaxLength},
               "The shortest n-gram that counts.");
    v.Required("max_gram_length", max_gram_length, Integer{1, kMaxLength}, "The longest.");
    v.Required("max_skip_count", max_skip_count, Integer{0},
               "The widest even gap between an n-gram's tokens.");
    v.Required("pool_int64s", pool, Integers{{-kExact, kExact}},
               "The tokens of all 1-grams, then of all 2-grams, and so on.");
    v.Required("ngram_counts", ngram_counts, Integers{{0}},
               "Where those of each length start in the pool.");
    v.Required("ngram_indexes", ngram_indexes, Integers{{0}}, "The column of each n-gram.");
    v.Optional("weights", weights, Reals(), "The weight of each column. 1 by default.");
  }

  int64_t width() const { return std::ranges::max(ngram_indexes) + 1; }

  // Those whose lengths count.
  absl::StatusOr<std::vector<Ngram>> Ngrams() const {
    std::vector<Ngram> ngrams;
    size_t number = 0;
    for (int64_t length = 1; length <= std::ssize(ngram_counts); ++length) {
      const int64_t first = ngram_counts[length - 1];
      const int64_t end =
          length < std::ssize(ngram_counts) ? ngram_counts[length] : std::ssize(pool);
      if (first > end || end > std::ssize(pool) || (end - first) % length != 0) {
        return BadAttribute("ngram_counts",
                            "must leave whole {}-grams in pool_int64s, got {} to {} of {}", length,
                            first, end, pool.size());
      }
      for (int64_t start = first; start < end; start += length, ++number) {
        if (number < ngram_indexes.size() && length >= min_gram_length &&
            length <= max_gram_length) {
          ngrams.push_back({start, length, ngram_indexes[number]});
        }
      }
    }
    if (number > 0 && number == ngram_indexes.size()) return ngrams;
    return BadAttribute("ngram_indexes",
                        "must have one value for each of the {} n-grams, and at least one, got {}",
                        number, ngram_indexes.size());
  }

  absl::Status Check() const {
    if (min_gram_length > max_gram_length) {
      return BadAttribute("min_gram_length", "must not exceed max_gram_length, got {} and {}",
                          min_gram_length, max_gram_length);
    }
    RETURN_IF_ERROR(Ngrams().status());
    if (weights.empty() || std::ssize(weights) >= width()) return absl::OkStatus();
    return BadAttribute("weights", "must have one value for each of the {} columns, got {}",
                        width(), weights.size());
  }

  // Adds 1 to `counts` [rows,width+1] for each n-gram in `x` [rows,tokens]. The last column takes
  // the misses.
  absl::StatusOr<Expr> Count(Expr x, Expr counts) const {
    Builder& builder = x.builder();
    ASSIGN_OR_RETURN(std::vector<Ngram> ngrams, Ngrams());
    const Dims vocabulary = SortedSet(pool);
    const int64_t size = x.dim(1), radix = std::ssize(vocabulary) + 1;
    const int64_t gaps = std::min(max_skip_count + 1, size);
    RETURN_IF_ERROR(ValidateType({DType::kInt64, {x.dim(0), gaps, size}}));
    // Past the end of each row comes a token that the vocabulary lacks.
    const Expr unknown = Full(builder, x.type().WithDim(1, 1), static_cast<double>(radix - 1));
    const Expr tokens = Concat(Exprs{Find(vocabulary, x), unknown}, 1);
    const Expr first_cells = Arange(builder, x.dim(0)).AlongAxis(0, 3) * counts.dim(1);
    const Expr steps = (Arange(builder, gaps) + 1).AlongAxis(0, 2);

    Expr prefixes = x.Scalar(0);  // [rows,gaps,tokens]. Single tokens have no gaps.
    for (int64_t length = 1; !ngrams.empty(); ++length) {
      Dims keys;
      for (const Ngram& ngram : ngrams) {
        keys.push_back(ngram.prefix * radix +
                       PositionIn(vocabulary, pool[ngram.start + length - 1]));
      }
      const Dims level = SortedSet(keys);
      Dims columns(level.size() + 1, counts.dim(1) - 1);
      for (size_t i = 0; i < ngrams.size(); ++i) {
        ngrams[i].prefix = PositionIn(level, keys[i]);
        if (ngrams[i].length > length) continue;
        if (std::exchange(columns[ngrams[i].prefix], ngrams[i].column) != counts.dim(1) - 1) {
          return BadAttribute("pool_int64s", "has the {}-gram at {} twice", length,
                              ngrams[i].start);
        }
      }
      const Expr offsets = length == 1 ? steps.Slice(0, 0, 1) * 0 : steps * (length - 1);
      prefixes = Find(
          level, prefixes * radix + tokens.Gather(Min(Arange(builder, size) + offsets, size), 1));
      if (std::erase_if(ngrams, [&](const Ngram& ngram) { return ngram.length == length; }) == 0)
        continue;
      const Expr cells = (first_cells + Ints(builder, columns).Gather(prefixes, 0)).Flat();
      counts =
          AddAlong(counts.Flat(), 0, cells, Full(builder, cells.type(), 1)).Reshape(counts.shape());
    }
    return counts;
  }

  absl::StatusOr<Expr> Lower(Expr x) const {
    RETURN_IF_ERROR(CheckRank("X", x, 0, 2));
    const int64_t rows = x.rank() == 2 ? x.dim(0) : 1, columns = width();
    const TensorType cells{DType::kInt64, {rows, columns + 1}};
    RETURN_IF_ERROR(ValidateType(cells));
    Expr counts = Full(x.builder(), cells, 0);
    if (!x.is_empty()) {
      ASSIGN_OR_RETURN(counts,
                       Count(x.Cast(DType::kInt64).Reshape({rows, x.count() / rows}), counts));
    }
    Expr y = counts.Slice(1, 0, columns).Cast(DType::kFloat32);
    if (mode == "IDF") y = Min(y, 1);
    if (mode != "TF" && !weights.empty())
      y = y * Vector(x.builder(), y.dtype(), weights).Slice(0, 0, columns);
    return x.rank() == 2 ? y : y.Flat();
  }
};

}  // namespace

std::vector<OpDef> NgramOps() {
  return {
      DefineOp(
          {.name = "onnx.TfIdfVectorizer",
           .inputs = {Shaped("X", "NC")},
           .dtypes = IndexDTypes(),
           .doc = "How often each n-gram of a pool occurs in each row of X, as float32.",
           .example =
               R"({"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1,
                               "pool_int64s": [1, 3, 1, 2, 2, 1], "ngram_counts": [0, 2], "ngram_indexes": [1, 0, 3, 2]})"},
          TfIdfVectorizer()),
  };
}

}  // namespace opserve::ops::onnx
