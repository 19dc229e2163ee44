# The dependency rule. Targets are private unless one of these groups may see them.

load("//tools:cuda.bzl", "if_cuda")

exports_files([
    ".clang-tidy",
    "buf.yaml",
])

# What `./dev opserve` builds.
filegroup(
    name = "programs",
    srcs = [
        "//client/cli:opserve",
        "//server/main:opserved",
    ] + select({
        "//tools:sanitized": [],
        "//conditions:default": if_cuda(["//kernels/cuda:libopserve_cuda.so"]),
    }),
    visibility = ["//visibility:public"],
)

package_group(
    name = "tests",
    packages = ["//tests/..."],
)

# Who may use kernels/ir and kernels/backend: the library itself, and the server that hosts it.
package_group(
    name = "engine_users",
    includes = [":tests"],
    packages = [
        "//kernels/...",
        "//server/...",
    ],
)

# Who may use kernels/ops, kernels/compiler, kernels/runtime and kernels/engine. No back end may.
package_group(
    name = "runtime_users",
    includes = [":tests"],
    packages = [
        "//client/generator",
        "//kernels/compiler/...",
        "//kernels/diagnosis",
        "//kernels/engine",
        "//kernels/plugin",
        "//kernels/tuning",
        "//server/...",
    ],
)

# Who may name a back end. Everything else sees only the interface in kernels/backend.
package_group(
    name = "backend_users",
    includes = [":tests"],
    packages = ["//server/main"],
)

package_group(
    name = "cpu_backend",
    packages = ["//kernels/cpu/..."],
)

package_group(
    name = "cuda_backend",
    includes = [":tests"],
    packages = ["//kernels/cuda/..."],
)

package_group(
    name = "grpc_users",
    includes = [":tests"],
    packages = [
        "//client/cli/fuzz",
        "//client/cli/models",
        "//client/lib",
        "//proto/...",
        "//server/inference/...",
        "//server/main",
        "//server/metrics",
        "//server/models/...",
        "//server/native",
        "//server/transport/...",
    ],
)

package_group(
    name = "protobuf_users",
    includes = [":grpc_users"],
    packages = [
        "//client/...",
        "//server/import/...",
        "//server/tracing",
    ],
)
