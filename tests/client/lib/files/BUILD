# Files that other programs wrote. make.py makes them again.

filegroup(
    name = "files",
    srcs = glob([
        "*.jpg",
        "*.npz",
        "*.onnx",
        "*.png",
        "*.safetensors",
    ]),
    visibility = ["//:tests"],
)
