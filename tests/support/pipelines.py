"""Models that keep state or take mixed lengths, and ensembles, whose results NumPy gives too."""

from collections.abc import Mapping

import numpy as np

from .models import model_bytes, node

Shape = list[int | str]

# Requests that can meet in a batch always do.
PATIENT = "max_queue_delay_microseconds: 60000000"


def parameters(values: Mapping[str, object]) -> str:
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'
        for key, value in values.items()
    )


def step(model: str, inputs: Mapping[str, str], outputs: Mapping[str, str], more: str = "") -> str:
    """The maps go from the model's names to the ensemble's."""
    maps = [("input_map", inputs), ("output_map", outputs)]
    pairs = [f'{field} {{ key: "{k}" value: "{v}" }}' for field, m in maps for k, v in m.items()]
    return f'step {{ model_name: "{model}" {more} {" ".join(pairs)} }}\n'


def ensemble(*steps: str, x: str = "[-1]", y: str = "[-1]", more: str = "max_batch_size: 4") -> str:
    """From the float32 tensor x to y, of these dims."""
    return f"""platform: "ensemble" {more}
        input {{ name: "x" data_type: TYPE_FP32 dims: {x} }}
        output {{ name: "y" data_type: TYPE_FP32 dims: {y} }}
        ensemble_scheduling {{ {"".join(steps)} }}"""


def chain(*models: str, **options: str) -> str:
    """An ensemble of models that each take x and give y."""
    names = ["x", *(f"t{i}" for i in range(1, len(models))), "y"]
    steps = [step(m, {"x": names[i]}, {"y": names[i + 1]}) for i, m in enumerate(models)]
    return ensemble(*steps, **options)


def recorder(mark: float = 0) -> bytes:
    """y is every x of the sequence so far, then the start and end flags, and `mark`."""
    nodes = [
        node("Concat", ["past", "x"], ["present"], axis=1),
        node("Mul", ["ready", "mark"], ["marks"]),
        node("Concat", ["present", "start", "end", "marks"], ["y"], axis=1),
    ]
    one: Shape = ["n", 1]
    past: Shape = ["n", "p"]
    x: Shape = ["n", "m"]
    inputs = {"start": one, "past": past, "x": x, "ready": one, "end": one}
    outputs = {"present": ["n", "q"], "y": ["n", "r"]}
    return model_bytes(nodes, inputs, outputs, mark=np.array(mark, np.float32))


def recorder_config(
    strategy: str = "direct {}",
    idle_seconds: float = 600,
    rows: int = 4,
    initial: str = "dims: [0] zero_data: true",
) -> str:
    controls = "".join(
        f"""control_input {{ name: "{name}"
            control {{ kind: CONTROL_SEQUENCE_{name.upper()} fp32_false_true: [0, 1] }} }}"""
        for name in ("start", "end", "ready")
    )
    return f"""max_batch_size: {rows} instance_group {{ count: 1 }}
        sequence_batching {{
          max_sequence_idle_microseconds: {int(idle_seconds * 1e6)} {strategy} {controls}
          state {{ input_name: "past" output_name: "present" data_type: TYPE_FP32 dims: [-1]
                  initial_state {{ data_type: TYPE_FP32 name: "empty" {initial} }} }}
        }}"""


def masked_mean() -> bytes:
    """y is x less the mean of its elements whose mask is 1, and pairs holds their products."""
    nodes = [
        node("Mul", ["x", "mask"], ["kept"]),
        node("ReduceSum", ["kept", "one"], ["total"]),
        node("ReduceSum", ["mask", "one"], ["count"]),
        node("Div", ["total", "count"], ["mean"]),
        node("Sub", ["x", "mean"], ["y"]),
        node("Einsum", ["x", "x"], ["pairs"], equation="ni,nj->nij"),
    ]
    row: Shape = ["n", "m"]
    outputs: dict[str, Shape] = {"y": row, "mean": ["n", 1], "pairs": ["n", "m", "m"]}
    return model_bytes(nodes, {"x": row, "mask": row}, outputs, one=np.array([1]))


PADDING = {"length_axis": 1, "length_buckets": "4, 8", "pad_value:x": 1000, "pad_value:mask": 0}
