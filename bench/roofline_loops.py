# mypy: disable-error-code="import-not-found"
"""The loops that find the processor's limits. LLVM compiles them for it, just as written."""

import ctypes
from collections.abc import Callable

from llvmlite import binding as llvm

COPY_BLOCK_BYTES = 256


def fma_source(lanes: int, chains: int) -> str:
    """Independent chains of multiply-adds in registers, enough of them to hide the latency."""
    vector = f"<{lanes} x float>"
    fma = f"{vector} @llvm.fmuladd.v{lanes}f32"

    def each(line: str) -> str:
        return "\n".join(line.replace("#", str(chain)) for chain in range(chains))

    return f"""
        declare {fma}({vector}, {vector}, {vector})
        define void @fma(ptr %unused, ptr %zeros, i64 %bytes, i64 %repeats) {{
        entry:
          %factor = load volatile {vector}, ptr %zeros
          {each(f"%start# = load volatile {vector}, ptr %zeros")}
          br label %loop
        loop:
          %left = phi i64 [%repeats, %entry], [%next, %loop]
          {each(f"%sum# = phi {vector} [%start#, %entry], [%new#, %loop]")}
          {each(f"%new# = call {fma}({vector} %factor, {vector} %factor, {vector} %sum#)")}
          %next = sub i64 %left, 1
          %more = icmp ne i64 %next, 0
          br i1 %more, label %loop, label %exit
        exit:
          {each(f"store volatile {vector} %new#, ptr %zeros")}
          ret void
        }}"""


def copy_source(name: str, step: str, body: str) -> str:
    """Repeats a copy, of which `body` moves `step` bytes from %source to %target."""
    return f"""
        define void @{name}(ptr %to, ptr %from, i64 %bytes, i64 %repeats) {{
        entry:
          br label %pass
        pass:
          %left = phi i64 [%repeats, %entry], [%next, %passed]
          br label %block
        block:
          %at = phi i64 [0, %pass], [%after, %block]
          %source = getelementptr i8, ptr %from, i64 %at
          %target = getelementptr i8, ptr %to, i64 %at
          {body}
          %after = add i64 %at, {step}
          %inside = icmp ult i64 %after, %bytes
          br i1 %inside, label %block, label %passed
        passed:
          %next = sub i64 %left, 1
          %more = icmp ne i64 %next, 0
          br i1 %more, label %pass, label %exit
        exit:
          ret void
        }}"""


def vector_moves(lanes: int, store_hint: str = "") -> str:
    vector = f"<{lanes} x float>"
    return "".join(
        f"""
          %source{i} = getelementptr {vector}, ptr %source, i64 {i}
          %target{i} = getelementptr {vector}, ptr %target, i64 {i}
          %value{i} = load volatile {vector}, ptr %source{i}
          store volatile {vector} %value{i}, ptr %target{i}{store_hint}"""
        for i in range(COPY_BLOCK_BYTES // (4 * lanes))
    )


# Takes a target, a source, a count of bytes and a count of repeats, and releases the GIL.
Loop = Callable[[int, int, int, int], None]


class Loops:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
        chains = 24 if features.get("avx512f") or features.get("neon") else 12  # Of the registers.
        step = str(COPY_BLOCK_BYTES)
        copies = {
            "cached": (step, vector_moves(lanes)),
            "streaming": (step, vector_moves(lanes, ", !nontemporal !{i32 1}")),
            "libc": ("%bytes", "call ptr @memcpy(ptr %target, ptr %source, i64 %bytes)"),
        }
        source = "declare ptr @memcpy(ptr, ptr, i64)" + fma_source(lanes, chains)
        source += "".join(copy_source(name, *parts) for name, parts in copies.items())
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), features.flatten(), opt=3
        )
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), machine)
        self._engine.finalize_object()

        self.flops_per_repeat = 2 * lanes * chains
        self.fma = self._function("fma")
        self.copies = [self._function(name) for name in copies]

    def _function(self, name: str) -> Loop:
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        prototype = ctypes.CFUNCTYPE(None, pointer, pointer, count, count)
        return prototype(self._engine.get_function_address(name))
