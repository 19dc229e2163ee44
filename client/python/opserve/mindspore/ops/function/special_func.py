"""Special functions."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._core import Tensor, function_of, method, op

lgamma = method(function_of("Lgamma", "input"))
digamma = method(function_of("Digamma", "input"))
polygamma = function_of("Polygamma", "n", "input")
igamma = method(function_of("Igamma", "input", "other"))
igammac = method(function_of("Igammac", "input", "other"))
zeta = function_of("Zeta", "input", "other")
i0 = method(function_of("BesselI0", "input"))
bessel_i0 = function_of("BesselI0", "x")
bessel_i0e = function_of("BesselI0e", "x")
bessel_i1 = function_of("BesselI1", "x")
bessel_i1e = function_of("BesselI1e", "x")
bessel_j0 = function_of("BesselJ0", "x")
bessel_j1 = function_of("BesselJ1", "x")
bessel_k0 = function_of("BesselK0", "x")
bessel_k0e = function_of("BesselK0e", "x")
bessel_k1 = function_of("BesselK1", "x")
bessel_k1e = function_of("BesselK1e", "x")
bessel_y0 = function_of("BesselY0", "x")
bessel_y1 = function_of("BesselY1", "x")


@method
def mvlgamma(input: Tensor, p: int) -> Any:
    return op("Mvlgamma", input, p=p)
