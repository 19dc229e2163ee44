# The dependency rule inside the server: a package may use only those before it in this list.
LAYERS = [
    "errors",
    "files",
    "log",
    "quota",
    "tracing",
    "access",
    "transport/grpc",
    "transport/http",
    "import/common",
    "import/mindir",
    "import/onnx",
    "models/batching",
    "models/repository",
    "inference/core",
    "inference/grpc",
    "inference/rest",
    "native/sessions",
    "native",
    "metrics",
    "main",
]

# A package's default visibility, such as //server:above_models_repository.
[
    package_group(
        name = "above_" + layer.replace("/", "_"),
        includes = ["//:tests"],
        packages = ["//server/" + user for user in LAYERS[index + 1:]],
    )
    for index, layer in enumerate(LAYERS[:-1])
]
