"""What a Tensor can tell without its values."""

from __future__ import annotations

from opserve.mindspore._core import Tensor, mstype


def numel(self: Tensor) -> int:
    return self.size


def dim(self: Tensor) -> int:
    return self.ndim


def element_size(self: Tensor) -> int:
    return self.itemsize


def is_signed(self: Tensor) -> bool:
    return self.dtype in mstype.signed_type


def is_contiguous(self: Tensor) -> bool:
    """Outside a plan, every tensor is row-major."""
    return True


def contiguous(self: Tensor) -> Tensor:
    return self


nelement = numel
ndimension = dim
