"""Functions of the parts of sparse tensors."""

from __future__ import annotations

from opserve.mindspore._core import function_of

coalesce = function_of("Coalesce", "x_indices", "x_values", "x_shape")
sparse_segment_mean = function_of("SparseSegmentMean", "x", "indices", "segment_ids")
