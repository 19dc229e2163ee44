"""Prints cuDNN's version and its description of the first GPU, in the form of h100.json."""

import ctypes
import sys

# From cudnn_graph.h.
DEVICEPROP_DESCRIPTOR, ATTR_DEVICE_ID, ATTR_JSON = 38, 2700, 2702
TYPE_INT32, TYPE_CHAR = 23, 24


def main() -> None:
    cudnn = ctypes.CDLL("libcudnn.so.9")
    print(f"cuDNN {cudnn.cudnnGetVersion()}")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cudnn, name)(*arguments):
            sys.exit(f"{name} gave status {status}")

    descriptor, text = ctypes.c_void_p(), ctypes.create_string_buffer(1 << 16)
    one, room, length = ctypes.c_int64(1), ctypes.c_int64(len(text) - 1), ctypes.c_int64()
    device = ctypes.byref(ctypes.c_int32(0))
    call("cudnnBackendCreateDescriptor", DEVICEPROP_DESCRIPTOR, ctypes.byref(descriptor))
    call("cudnnBackendSetAttribute", descriptor, ATTR_DEVICE_ID, TYPE_INT32, one, device)
    call("cudnnBackendFinalize", descriptor)
    call(
        "cudnnBackendGetAttribute",
        descriptor,
        ATTR_JSON,
        TYPE_CHAR,
        room,
        ctypes.byref(length),
        text,
    )
    print(text.value.decode())


if __name__ == "__main__":
    main()
