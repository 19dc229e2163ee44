"""The mode, the device and the precision."""

from __future__ import annotations

from typing import Any

from opserve.mindspore._errors import unsupported
from opserve.mindspore._runtime import runtime

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2

_TARGETS = ("CPU", "GPU", "Ascend")
# A mode that only allows a lower precision is met by the full one.
_PRECISIONS = {
    "force_fp16": "force_fp16",
    "force_fp32": "strict",
    "must_keep_origin_dtype": "strict",
    "allow_fp32_to_fp16": "strict",
    "allow_fp32_to_bf16": "strict",
    "allow_mix_precision": "strict",
    "allow_mix_precision_fp16": "strict",
    "allow_mix_precision_bf16": "strict",
}

# Those after the first four steer MindSpore's compiler, memory and logs, and change no result.
_settings: dict[str, Any] = {
    "mode": PYNATIVE_MODE,
    "device_target": "",
    "ascend_config": {},
    "gpu_config": {},
    "aoe_config": {},
    "aoe_tune_mode": "",
    "auto_tune_mode": "NO_TUNE",
    "check_bprop": False,
    "compile_cache_path": "",
    "deterministic": "OFF",
    "device_id": 0,
    "disable_format_transform": False,
    "enable_compile_cache": False,
    "enable_graph_kernel": False,
    "enable_reduce_precision": True,
    "env_config_path": "",
    "grad_for_scalar": False,
    "graph_kernel_flags": "",
    "inter_op_parallel_num": 0,
    "jit_config": {},
    "jit_level": "O0",
    "jit_syntax_level": LAX,
    "max_call_depth": 1000,
    "max_device_memory": "1024GB",
    "memory_offload": "OFF",
    "memory_optimize_level": "O0",
    "mempool_block_size": "1GB",
    "op_timeout": 1900,
    "print_file_path": "",
    "pynative_synchronize": False,
    "reserve_class_name_in_scope": True,
    "runtime_num_threads": 30,
    "save_graphs": False,
    "save_graphs_path": "",
    "variable_memory_max_size": "0GB",
}


def set_context(**settings: Any) -> None:
    """The target "CPU" is the `cpu` back end. "GPU" and "Ascend" are the server's default."""
    if unknown := settings.keys() - _settings.keys():
        raise ValueError(f"set_context: opserve lacks the setting {min(unknown)!r}")
    if settings.get("mode", GRAPH_MODE) not in (GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"mode must be GRAPH_MODE or PYNATIVE_MODE, got {settings['mode']!r}")
    if settings.get("device_target", "CPU") not in _TARGETS:
        raise ValueError(f"device_target must be in {_TARGETS}, got {settings['device_target']!r}")
    for name in settings.keys() & {"ascend_config", "gpu_config"}:
        settings[name] = {**_settings[name], **settings[name]}
    precision_mode = settings.get("ascend_config", {}).get("precision_mode", "force_fp32")
    if precision_mode not in _PRECISIONS:
        raise ValueError(f"precision_mode must be in {list(_PRECISIONS)}, got {precision_mode!r}")
    _settings.update(settings)
    runtime.select(_settings["device_target"], _precision())


def get_context(attr_key: str) -> Any:
    if attr_key not in _settings:
        raise ValueError(f"get_context: opserve lacks the setting {attr_key!r}")
    if attr_key == "device_target" and not _settings[attr_key]:
        return "GPU" if runtime.client.info().default_backend == "cuda" else "CPU"
    return _settings[attr_key]


def is_graph_mode() -> bool:
    return bool(_settings["mode"] == GRAPH_MODE)


def set_auto_parallel_context(**settings: Any) -> None:
    if settings.get("parallel_mode", "stand_alone") != "stand_alone":
        raise unsupported("parallel training")


def _precision() -> str:
    """Each target has settings of its own."""
    if _settings["device_target"] == "Ascend":
        return _PRECISIONS[_settings["ascend_config"].get("precision_mode", "force_fp32")]
    allowed = (_settings["gpu_config"].get(f"{op}_allow_tf32") for op in ("conv", "matmul"))
    return "tf32" if _settings["device_target"] == "GPU" and all(allowed) else "strict"
