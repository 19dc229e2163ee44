# Generated from proto/ by `./dev stubs`.
# fmt: off
# ruff: noqa
import builtins as _b
from collections.abc import Iterable, Mapping, MutableMapping

import grpc
from google.protobuf import any_pb2, struct_pb2
from google.protobuf.internal import containers
from google.protobuf.message import Message

OnnxOutline: type[Message]

class Status(Message):
    code: _b.int
    message: _b.str
    details: containers.RepeatedCompositeFieldContainer[any_pb2.Any]
    def __init__(self, *, code: _b.int | None = ..., message: _b.str | None = ..., details: Iterable[any_pb2.Any] | None = ...) -> None: ...

class ErrorInfo(Message):
    reason: _b.str
    domain: _b.str
    metadata: MutableMapping[_b.str, _b.str]
    def __init__(self, *, reason: _b.str | None = ..., domain: _b.str | None = ..., metadata: Mapping[_b.str, _b.str] | None = ...) -> None: ...

class Tensor(Message):
    name: _b.str
    dtype: _b.str
    shape: containers.RepeatedScalarFieldContainer[_b.int]
    data: _b.bytes
    id: _b.int
    init: Initializer
    def __init__(self, *, name: _b.str | None = ..., dtype: _b.str | None = ..., shape: Iterable[_b.int] | None = ..., data: _b.bytes | None = ..., id: _b.int | None = ..., init: Initializer | None = ...) -> None: ...

class Initializer(Message):
    kind: _b.str
    seed: _b.int
    value: _b.float
    sigma: _b.float
    mean: _b.float
    a: _b.float
    b: _b.float
    scale: _b.float
    negative_slope: _b.float
    gain: _b.float
    def __init__(self, *, kind: _b.str | None = ..., seed: _b.int | None = ..., value: _b.float | None = ..., sigma: _b.float | None = ..., mean: _b.float | None = ..., a: _b.float | None = ..., b: _b.float | None = ..., scale: _b.float | None = ..., negative_slope: _b.float | None = ..., gain: _b.float | None = ...) -> None: ...

class Node(Message):
    op: _b.str
    inputs: containers.RepeatedScalarFieldContainer[_b.str]
    outputs: containers.RepeatedScalarFieldContainer[_b.str]
    attrs: struct_pb2.Struct
    subgraphs: containers.RepeatedCompositeFieldContainer[Subgraph]
    def __init__(self, *, op: _b.str | None = ..., inputs: Iterable[_b.str] | None = ..., outputs: Iterable[_b.str] | None = ..., attrs: struct_pb2.Struct | None = ..., subgraphs: Iterable[Subgraph] | None = ...) -> None: ...

class Subgraph(Message):
    name: _b.str
    inputs: containers.RepeatedScalarFieldContainer[_b.str]
    nodes: containers.RepeatedCompositeFieldContainer[Node]
    outputs: containers.RepeatedScalarFieldContainer[_b.str]
    def __init__(self, *, name: _b.str | None = ..., inputs: Iterable[_b.str] | None = ..., nodes: Iterable[Node] | None = ..., outputs: Iterable[_b.str] | None = ...) -> None: ...

class Network(Message):
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    parameters: containers.RepeatedCompositeFieldContainer[Tensor]
    nodes: containers.RepeatedCompositeFieldContainer[Node]
    outputs: containers.RepeatedScalarFieldContainer[_b.str]
    output_types: containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, *, inputs: Iterable[Tensor] | None = ..., parameters: Iterable[Tensor] | None = ..., nodes: Iterable[Node] | None = ..., outputs: Iterable[_b.str] | None = ..., output_types: Iterable[Tensor] | None = ...) -> None: ...

class Vmap(Message):
    in_axes: struct_pb2.ListValue
    out_axes: containers.RepeatedScalarFieldContainer[_b.int]
    axis_size: _b.int
    def __init__(self, *, in_axes: struct_pb2.ListValue | None = ..., out_axes: Iterable[_b.int] | None = ..., axis_size: _b.int | None = ...) -> None: ...

class RunOptions(Message):
    backend: _b.str
    precision: _b.str
    forbid_fallback: _b.bool
    vmap: Vmap
    exact: _b.bool
    not_exact: _b.bool
    seed: _b.int
    def __init__(self, *, backend: _b.str | None = ..., precision: _b.str | None = ..., forbid_fallback: _b.bool | None = ..., vmap: Vmap | None = ..., exact: _b.bool | None = ..., not_exact: _b.bool | None = ..., seed: _b.int | None = ...) -> None: ...

class RunStats(Message):
    backend: _b.str
    precision: _b.str
    compute_ms: _b.float
    plan_cached: _b.bool
    fallbacks: containers.RepeatedScalarFieldContainer[_b.str]
    shape_inputs: containers.RepeatedScalarFieldContainer[_b.int]
    def __init__(self, *, backend: _b.str | None = ..., precision: _b.str | None = ..., compute_ms: _b.float | None = ..., plan_cached: _b.bool | None = ..., fallbacks: Iterable[_b.str] | None = ..., shape_inputs: Iterable[_b.int] | None = ...) -> None: ...

class Plan(Message):
    class Step(Message):
        name: _b.str
        kernel: _b.str
        backend: _b.str
        nodes: containers.RepeatedScalarFieldContainer[_b.str]
        inputs: containers.RepeatedScalarFieldContainer[_b.str]
        output: _b.str
        scratch_bytes: _b.int
        fallback_reason: _b.str
        time_ms: _b.float
        def __init__(self, *, name: _b.str | None = ..., kernel: _b.str | None = ..., backend: _b.str | None = ..., nodes: Iterable[_b.str] | None = ..., inputs: Iterable[_b.str] | None = ..., output: _b.str | None = ..., scratch_bytes: _b.int | None = ..., fallback_reason: _b.str | None = ..., time_ms: _b.float | None = ...) -> None: ...
    backend: _b.str
    precision: _b.str
    steps: containers.RepeatedCompositeFieldContainer[Plan.Step]
    arena_bytes: _b.int
    constant_bytes: _b.int
    outputs: containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, *, backend: _b.str | None = ..., precision: _b.str | None = ..., steps: Iterable[Plan.Step] | None = ..., arena_bytes: _b.int | None = ..., constant_bytes: _b.int | None = ..., outputs: Iterable[Tensor] | None = ...) -> None: ...

DELIVERY_UNSPECIFIED: _b.int
DELIVERY_RESIDENT: _b.int
DELIVERY_BY_SIZE: _b.int
DELIVERY_DISCARD: _b.int

class GetServerInfoRequest(Message):
    def __init__(self) -> None: ...

class GetServerInfoResponse(Message):
    class Backend(Message):
        name: _b.str
        description: _b.str
        available: _b.bool
        memory_limit_bytes: _b.int
        memory_used_bytes: _b.int
        disabled_kernels: MutableMapping[_b.str, _b.str]
        def __init__(self, *, name: _b.str | None = ..., description: _b.str | None = ..., available: _b.bool | None = ..., memory_limit_bytes: _b.int | None = ..., memory_used_bytes: _b.int | None = ..., disabled_kernels: Mapping[_b.str, _b.str] | None = ...) -> None: ...
    version: _b.str
    default_backend: _b.str
    backends: containers.RepeatedCompositeFieldContainer[GetServerInfoResponse.Backend]
    limits: MutableMapping[_b.str, _b.int]
    counters: MutableMapping[_b.str, _b.int]
    def __init__(self, *, version: _b.str | None = ..., default_backend: _b.str | None = ..., backends: Iterable[GetServerInfoResponse.Backend] | None = ..., limits: Mapping[_b.str, _b.int] | None = ..., counters: Mapping[_b.str, _b.int] | None = ...) -> None: ...

class OpInfo(Message):
    class Attribute(Message):
        name: _b.str
        type: _b.str
        default_value: _b.str
        doc: _b.str
        kind: _b.str
        min: _b.float
        max: _b.float
        excludes_min: _b.bool
        count: _b.int
        or_one: _b.bool
        choices: containers.RepeatedScalarFieldContainer[_b.str]
        mindspore_name: _b.str
        def __init__(self, *, name: _b.str | None = ..., type: _b.str | None = ..., default_value: _b.str | None = ..., doc: _b.str | None = ..., kind: _b.str | None = ..., min: _b.float | None = ..., max: _b.float | None = ..., excludes_min: _b.bool | None = ..., count: _b.int | None = ..., or_one: _b.bool | None = ..., choices: Iterable[_b.str] | None = ..., mindspore_name: _b.str | None = ...) -> None: ...
    class Operand(Message):
        name: _b.str
        is_optional: _b.bool
        is_variadic: _b.bool
        role: _b.str
        dtypes: containers.RepeatedScalarFieldContainer[_b.str]
        axes: _b.str
        indexes: _b.str
        domain: OpInfo.Domain
        updates: _b.str
        is_hidden: _b.bool
        def __init__(self, *, name: _b.str | None = ..., is_optional: _b.bool | None = ..., is_variadic: _b.bool | None = ..., role: _b.str | None = ..., dtypes: Iterable[_b.str] | None = ..., axes: _b.str | None = ..., indexes: _b.str | None = ..., domain: OpInfo.Domain | None = ..., updates: _b.str | None = ..., is_hidden: _b.bool | None = ...) -> None: ...
    class Domain(Message):
        low: _b.float
        high: _b.float
        edges: _b.str
        def __init__(self, *, low: _b.float | None = ..., high: _b.float | None = ..., edges: _b.str | None = ...) -> None: ...
    name: _b.str
    doc: _b.str
    inputs: containers.RepeatedScalarFieldContainer[_b.str]
    dtypes: containers.RepeatedScalarFieldContainer[_b.str]
    attributes: containers.RepeatedCompositeFieldContainer[OpInfo.Attribute]
    typed_inputs: containers.RepeatedCompositeFieldContainer[OpInfo.Operand]
    outputs: containers.RepeatedCompositeFieldContainer[OpInfo.Operand]
    subgraphs: containers.RepeatedScalarFieldContainer[_b.str]
    family: _b.str
    domain: OpInfo.Domain
    call: containers.RepeatedScalarFieldContainer[_b.str]
    constructor: containers.RepeatedScalarFieldContainer[_b.str]
    fails_on_data: _b.bool
    may_read_values: _b.bool
    example: _b.str
    group: _b.str
    def __init__(self, *, name: _b.str | None = ..., doc: _b.str | None = ..., inputs: Iterable[_b.str] | None = ..., dtypes: Iterable[_b.str] | None = ..., attributes: Iterable[OpInfo.Attribute] | None = ..., typed_inputs: Iterable[OpInfo.Operand] | None = ..., outputs: Iterable[OpInfo.Operand] | None = ..., subgraphs: Iterable[_b.str] | None = ..., family: _b.str | None = ..., domain: OpInfo.Domain | None = ..., call: Iterable[_b.str] | None = ..., constructor: Iterable[_b.str] | None = ..., fails_on_data: _b.bool | None = ..., may_read_values: _b.bool | None = ..., example: _b.str | None = ..., group: _b.str | None = ...) -> None: ...

class ListOpsRequest(Message):
    page_size: _b.int
    page_token: _b.str
    def __init__(self, *, page_size: _b.int | None = ..., page_token: _b.str | None = ...) -> None: ...

class ListOpsResponse(Message):
    ops: containers.RepeatedCompositeFieldContainer[OpInfo]
    next_page_token: _b.str
    def __init__(self, *, ops: Iterable[OpInfo] | None = ..., next_page_token: _b.str | None = ...) -> None: ...

class CreateSessionRequest(Message):
    def __init__(self) -> None: ...

class CreateSessionResponse(Message):
    session_id: _b.str
    lease_seconds: _b.float
    quota_bytes: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., lease_seconds: _b.float | None = ..., quota_bytes: _b.int | None = ...) -> None: ...

class RenewSessionRequest(Message):
    session_id: _b.str
    def __init__(self, *, session_id: _b.str | None = ...) -> None: ...

class RenewSessionResponse(Message):
    def __init__(self) -> None: ...

class DeleteSessionRequest(Message):
    session_id: _b.str
    def __init__(self, *, session_id: _b.str | None = ...) -> None: ...

class DeleteSessionResponse(Message):
    def __init__(self) -> None: ...

class CreateTensorRequest(Message):
    session_id: _b.str
    tensor: Tensor
    backend: _b.str
    def __init__(self, *, session_id: _b.str | None = ..., tensor: Tensor | None = ..., backend: _b.str | None = ...) -> None: ...

class CreateTensorResponse(Message):
    tensor: Tensor
    def __init__(self, *, tensor: Tensor | None = ...) -> None: ...

class GetTensorRequest(Message):
    session_id: _b.str
    id: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., id: _b.int | None = ...) -> None: ...

class GetTensorResponse(Message):
    tensor: Tensor
    def __init__(self, *, tensor: Tensor | None = ...) -> None: ...

class DeleteTensorsRequest(Message):
    session_id: _b.str
    ids: containers.RepeatedScalarFieldContainer[_b.int]
    def __init__(self, *, session_id: _b.str | None = ..., ids: Iterable[_b.int] | None = ...) -> None: ...

class DeleteTensorsResponse(Message):
    def __init__(self) -> None: ...

class UploadTensorRequest(Message):
    header: CreateTensorRequest
    chunk: _b.bytes
    def __init__(self, *, header: CreateTensorRequest | None = ..., chunk: _b.bytes | None = ...) -> None: ...

class UploadTensorResponse(Message):
    tensor: Tensor
    def __init__(self, *, tensor: Tensor | None = ...) -> None: ...

class DownloadTensorRequest(Message):
    session_id: _b.str
    id: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., id: _b.int | None = ...) -> None: ...

class DownloadTensorResponse(Message):
    header: Tensor
    chunk: _b.bytes
    def __init__(self, *, header: Tensor | None = ..., chunk: _b.bytes | None = ...) -> None: ...

class InferOpRequest(Message):
    session_id: _b.str
    op: _b.str
    attrs: struct_pb2.Struct
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    output_count: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., op: _b.str | None = ..., attrs: struct_pb2.Struct | None = ..., inputs: Iterable[Tensor] | None = ..., output_count: _b.int | None = ...) -> None: ...

class InferOpResponse(Message):
    outputs: containers.RepeatedCompositeFieldContainer[Tensor]
    shape_inputs: containers.RepeatedScalarFieldContainer[_b.int]
    def __init__(self, *, outputs: Iterable[Tensor] | None = ..., shape_inputs: Iterable[_b.int] | None = ...) -> None: ...

class RunOpRequest(Message):
    session_id: _b.str
    op: _b.str
    attrs: struct_pb2.Struct
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    options: RunOptions
    delivery: _b.int
    release_ids: containers.RepeatedScalarFieldContainer[_b.int]
    output_count: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., op: _b.str | None = ..., attrs: struct_pb2.Struct | None = ..., inputs: Iterable[Tensor] | None = ..., options: RunOptions | None = ..., delivery: _b.int | None = ..., release_ids: Iterable[_b.int] | None = ..., output_count: _b.int | None = ...) -> None: ...

class RunOpResponse(Message):
    outputs: containers.RepeatedCompositeFieldContainer[Tensor]
    stats: RunStats
    def __init__(self, *, outputs: Iterable[Tensor] | None = ..., stats: RunStats | None = ...) -> None: ...

class RunOpsRequest(Message):
    class Entry(Message):
        op: RunOpRequest
        output_ids: containers.RepeatedScalarFieldContainer[_b.int]
        timeout_seconds: _b.float
        def __init__(self, *, op: RunOpRequest | None = ..., output_ids: Iterable[_b.int] | None = ..., timeout_seconds: _b.float | None = ...) -> None: ...
    entries: containers.RepeatedCompositeFieldContainer[RunOpsRequest.Entry]
    def __init__(self, *, entries: Iterable[RunOpsRequest.Entry] | None = ...) -> None: ...

class RunOpsResponse(Message):
    class Outcome(Message):
        result: RunOpResponse
        error: Status
        def __init__(self, *, result: RunOpResponse | None = ..., error: Status | None = ...) -> None: ...
    outcomes: containers.RepeatedCompositeFieldContainer[RunOpsResponse.Outcome]
    def __init__(self, *, outcomes: Iterable[RunOpsResponse.Outcome] | None = ...) -> None: ...

class NetworkInfo(Message):
    id: _b.int
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    outputs: containers.RepeatedCompositeFieldContainer[Tensor]
    node_count: _b.int
    parameter_bytes: _b.int
    def __init__(self, *, id: _b.int | None = ..., inputs: Iterable[Tensor] | None = ..., outputs: Iterable[Tensor] | None = ..., node_count: _b.int | None = ..., parameter_bytes: _b.int | None = ...) -> None: ...

class ImportOnnxRequest(Message):
    session_id: _b.str
    model: Tensor
    files: containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, *, session_id: _b.str | None = ..., model: Tensor | None = ..., files: Iterable[Tensor] | None = ...) -> None: ...

class ImportOnnxResponse(Message):
    network: Network
    def __init__(self, *, network: Network | None = ...) -> None: ...

class ImportMindirRequest(Message):
    session_id: _b.str
    model: Tensor
    checkpoint: Tensor
    files: containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, *, session_id: _b.str | None = ..., model: Tensor | None = ..., checkpoint: Tensor | None = ..., files: Iterable[Tensor] | None = ...) -> None: ...

class ImportMindirResponse(Message):
    network: Network
    def __init__(self, *, network: Network | None = ...) -> None: ...

class CreateNetworkRequest(Message):
    session_id: _b.str
    network: Network
    request_id: _b.str
    calls: containers.RepeatedCompositeFieldContainer[NetworkCall]
    def __init__(self, *, session_id: _b.str | None = ..., network: Network | None = ..., request_id: _b.str | None = ..., calls: Iterable[NetworkCall] | None = ...) -> None: ...

class NetworkCall(Message):
    network_id: _b.int
    inputs: containers.RepeatedScalarFieldContainer[_b.str]
    outputs: containers.RepeatedScalarFieldContainer[_b.str]
    def __init__(self, *, network_id: _b.int | None = ..., inputs: Iterable[_b.str] | None = ..., outputs: Iterable[_b.str] | None = ...) -> None: ...

class CreateNetworkResponse(Message):
    network: NetworkInfo
    def __init__(self, *, network: NetworkInfo | None = ...) -> None: ...

class GetNetworkRequest(Message):
    session_id: _b.str
    network_id: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ...) -> None: ...

class GetNetworkResponse(Message):
    network: NetworkInfo
    def __init__(self, *, network: NetworkInfo | None = ...) -> None: ...

class ListNetworksRequest(Message):
    session_id: _b.str
    page_size: _b.int
    page_token: _b.str
    def __init__(self, *, session_id: _b.str | None = ..., page_size: _b.int | None = ..., page_token: _b.str | None = ...) -> None: ...

class ListNetworksResponse(Message):
    networks: containers.RepeatedCompositeFieldContainer[NetworkInfo]
    next_page_token: _b.str
    def __init__(self, *, networks: Iterable[NetworkInfo] | None = ..., next_page_token: _b.str | None = ...) -> None: ...

class DeleteNetworkRequest(Message):
    session_id: _b.str
    network_id: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ...) -> None: ...

class DeleteNetworkResponse(Message):
    def __init__(self) -> None: ...

class ExplainNetworkRequest(Message):
    session_id: _b.str
    network_id: _b.int
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    options: RunOptions
    profile: _b.bool
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., inputs: Iterable[Tensor] | None = ..., options: RunOptions | None = ..., profile: _b.bool | None = ...) -> None: ...

class ExplainNetworkResponse(Message):
    plan: Plan
    def __init__(self, *, plan: Plan | None = ...) -> None: ...

class RunNetworkRequest(Message):
    session_id: _b.str
    network_id: _b.int
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    options: RunOptions
    delivery: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., inputs: Iterable[Tensor] | None = ..., options: RunOptions | None = ..., delivery: _b.int | None = ...) -> None: ...

class RunNetworkResponse(Message):
    outputs: containers.RepeatedCompositeFieldContainer[Tensor]
    stats: RunStats
    def __init__(self, *, outputs: Iterable[Tensor] | None = ..., stats: RunStats | None = ...) -> None: ...

class OpService:
    GetServerInfo: grpc.UnaryUnaryMultiCallable[GetServerInfoRequest, GetServerInfoResponse]
    ListOps: grpc.UnaryUnaryMultiCallable[ListOpsRequest, ListOpsResponse]
    CreateSession: grpc.UnaryUnaryMultiCallable[CreateSessionRequest, CreateSessionResponse]
    RenewSession: grpc.UnaryUnaryMultiCallable[RenewSessionRequest, RenewSessionResponse]
    DeleteSession: grpc.UnaryUnaryMultiCallable[DeleteSessionRequest, DeleteSessionResponse]
    CreateTensor: grpc.UnaryUnaryMultiCallable[CreateTensorRequest, CreateTensorResponse]
    GetTensor: grpc.UnaryUnaryMultiCallable[GetTensorRequest, GetTensorResponse]
    DeleteTensors: grpc.UnaryUnaryMultiCallable[DeleteTensorsRequest, DeleteTensorsResponse]
    UploadTensor: grpc.StreamUnaryMultiCallable[UploadTensorRequest, UploadTensorResponse]
    DownloadTensor: grpc.UnaryStreamMultiCallable[DownloadTensorRequest, DownloadTensorResponse]
    InferOp: grpc.UnaryUnaryMultiCallable[InferOpRequest, InferOpResponse]
    RunOp: grpc.UnaryUnaryMultiCallable[RunOpRequest, RunOpResponse]
    RunOps: grpc.StreamStreamMultiCallable[RunOpsRequest, RunOpsResponse]
    ImportOnnx: grpc.UnaryUnaryMultiCallable[ImportOnnxRequest, ImportOnnxResponse]
    ImportMindir: grpc.UnaryUnaryMultiCallable[ImportMindirRequest, ImportMindirResponse]
    CreateNetwork: grpc.UnaryUnaryMultiCallable[CreateNetworkRequest, CreateNetworkResponse]
    GetNetwork: grpc.UnaryUnaryMultiCallable[GetNetworkRequest, GetNetworkResponse]
    ListNetworks: grpc.UnaryUnaryMultiCallable[ListNetworksRequest, ListNetworksResponse]
    DeleteNetwork: grpc.UnaryUnaryMultiCallable[DeleteNetworkRequest, DeleteNetworkResponse]
    ExplainNetwork: grpc.UnaryUnaryMultiCallable[ExplainNetworkRequest, ExplainNetworkResponse]
    RunNetwork: grpc.UnaryUnaryMultiCallable[RunNetworkRequest, RunNetworkResponse]
    def __init__(self, channel: grpc.Channel) -> None: ...

VERDICT_UNSPECIFIED: _b.int
VERDICT_OK: _b.int
VERDICT_INHERITED: _b.int
VERDICT_SENSITIVE: _b.int
VERDICT_UNCHECKED: _b.int
VERDICT_WRONG: _b.int
VERDICT_OVERFLOW: _b.int
VERDICT_IMPRECISE: _b.int

class Tolerance(Message):
    rtol: _b.float
    atol: _b.float
    def __init__(self, *, rtol: _b.float | None = ..., atol: _b.float | None = ...) -> None: ...

class CompareRequest(Message):
    session_id: _b.str
    network_id: _b.int
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    options: RunOptions
    tolerance: Tolerance
    reproduce: _b.bool
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., inputs: Iterable[Tensor] | None = ..., options: RunOptions | None = ..., tolerance: Tolerance | None = ..., reproduce: _b.bool | None = ...) -> None: ...

class Difference(Message):
    error: _b.float
    tolerance: _b.float
    count_over_tolerance: _b.int
    non_finite_count: _b.int
    worst_index: containers.RepeatedScalarFieldContainer[_b.int]
    got: _b.float
    want: _b.float
    dtype: _b.str
    shape: containers.RepeatedScalarFieldContainer[_b.int]
    shapes_differ: _b.bool
    def __init__(self, *, error: _b.float | None = ..., tolerance: _b.float | None = ..., count_over_tolerance: _b.int | None = ..., non_finite_count: _b.int | None = ..., worst_index: Iterable[_b.int] | None = ..., got: _b.float | None = ..., want: _b.float | None = ..., dtype: _b.str | None = ..., shape: Iterable[_b.int] | None = ..., shapes_differ: _b.bool | None = ...) -> None: ...

class NodeComparison(Message):
    node: _b.int
    op: _b.str
    output: _b.str
    verdict: _b.int
    own: Difference
    total: Difference
    kernels: containers.RepeatedScalarFieldContainer[_b.str]
    def __init__(self, *, node: _b.int | None = ..., op: _b.str | None = ..., output: _b.str | None = ..., verdict: _b.int | None = ..., own: Difference | None = ..., total: Difference | None = ..., kernels: Iterable[_b.str] | None = ...) -> None: ...

class HeatMap(Message):
    row_axis: _b.int
    column_axis: _b.int
    rows: _b.int
    columns: _b.int
    errors: containers.RepeatedScalarFieldContainer[_b.float]
    def __init__(self, *, row_axis: _b.int | None = ..., column_axis: _b.int | None = ..., rows: _b.int | None = ..., columns: _b.int | None = ..., errors: Iterable[_b.float] | None = ...) -> None: ...

class Finding(Message):
    verdict: _b.int
    output: _b.str
    nodes: containers.RepeatedScalarFieldContainer[_b.str]
    ops: containers.RepeatedScalarFieldContainer[_b.str]
    kernels: containers.RepeatedScalarFieldContainer[_b.str]
    explanation: _b.str
    difference: Difference
    heat_map: HeatMap
    def __init__(self, *, verdict: _b.int | None = ..., output: _b.str | None = ..., nodes: Iterable[_b.str] | None = ..., ops: Iterable[_b.str] | None = ..., kernels: Iterable[_b.str] | None = ..., explanation: _b.str | None = ..., difference: Difference | None = ..., heat_map: HeatMap | None = ...) -> None: ...

class Reproducer(Message):
    network: Network
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    expected: containers.RepeatedCompositeFieldContainer[Tensor]
    options: RunOptions
    tolerance: Tolerance
    fails: _b.bool
    def __init__(self, *, network: Network | None = ..., inputs: Iterable[Tensor] | None = ..., expected: Iterable[Tensor] | None = ..., options: RunOptions | None = ..., tolerance: Tolerance | None = ..., fails: _b.bool | None = ...) -> None: ...

class CompareResponse(Message):
    class Output(Message):
        name: _b.str
        difference: Difference
        def __init__(self, *, name: _b.str | None = ..., difference: Difference | None = ...) -> None: ...
    backend: _b.str
    precision: _b.str
    diverged: _b.bool
    first_divergence: _b.str
    self_comparison: _b.bool
    nodes: containers.RepeatedCompositeFieldContainer[NodeComparison]
    findings: containers.RepeatedCompositeFieldContainer[Finding]
    outputs: containers.RepeatedCompositeFieldContainer[CompareResponse.Output]
    first_non_finite: _b.str
    first_non_finite_in_reference: _b.str
    fallbacks: containers.RepeatedScalarFieldContainer[_b.str]
    reproducer: Reproducer
    def __init__(self, *, backend: _b.str | None = ..., precision: _b.str | None = ..., diverged: _b.bool | None = ..., first_divergence: _b.str | None = ..., self_comparison: _b.bool | None = ..., nodes: Iterable[NodeComparison] | None = ..., findings: Iterable[Finding] | None = ..., outputs: Iterable[CompareResponse.Output] | None = ..., first_non_finite: _b.str | None = ..., first_non_finite_in_reference: _b.str | None = ..., fallbacks: Iterable[_b.str] | None = ..., reproducer: Reproducer | None = ...) -> None: ...

class DrawPlanRequest(Message):
    session_id: _b.str
    network_id: _b.int
    inputs: containers.RepeatedCompositeFieldContainer[Tensor]
    options: RunOptions
    profile: _b.bool
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., inputs: Iterable[Tensor] | None = ..., options: RunOptions | None = ..., profile: _b.bool | None = ...) -> None: ...

class DrawPlanResponse(Message):
    dot: _b.str
    def __init__(self, *, dot: _b.str | None = ...) -> None: ...

class DiagnosisService:
    Compare: grpc.UnaryUnaryMultiCallable[CompareRequest, CompareResponse]
    DrawPlan: grpc.UnaryUnaryMultiCallable[DrawPlanRequest, DrawPlanResponse]
    def __init__(self, channel: grpc.Channel) -> None: ...

class TuneRequest(Message):
    class Sample(Message):
        inputs: containers.RepeatedCompositeFieldContainer[Tensor]
        def __init__(self, *, inputs: Iterable[Tensor] | None = ...) -> None: ...
    session_id: _b.str
    network_id: _b.int
    samples: containers.RepeatedCompositeFieldContainer[TuneRequest.Sample]
    max_error: _b.float
    options: RunOptions
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., samples: Iterable[TuneRequest.Sample] | None = ..., max_error: _b.float | None = ..., options: RunOptions | None = ...) -> None: ...

class Tuning(Message):
    class Node(Message):
        op: _b.str
        output: _b.str
        format: _b.str
        def __init__(self, *, op: _b.str | None = ..., output: _b.str | None = ..., format: _b.str | None = ...) -> None: ...
    network_id: _b.int
    backend: _b.str
    nodes: containers.RepeatedCompositeFieldContainer[Tuning.Node]
    tuning_samples: _b.int
    tuning_error: _b.float
    held_out_samples: _b.int
    held_out_error: _b.float
    strict_ms: _b.float
    tuned_ms: _b.float
    def __init__(self, *, network_id: _b.int | None = ..., backend: _b.str | None = ..., nodes: Iterable[Tuning.Node] | None = ..., tuning_samples: _b.int | None = ..., tuning_error: _b.float | None = ..., held_out_samples: _b.int | None = ..., held_out_error: _b.float | None = ..., strict_ms: _b.float | None = ..., tuned_ms: _b.float | None = ...) -> None: ...

class TuneResponse(Message):
    class Progress(Message):
        stage: _b.str
        done: _b.int
        total: _b.int
        def __init__(self, *, stage: _b.str | None = ..., done: _b.int | None = ..., total: _b.int | None = ...) -> None: ...
    progress: TuneResponse.Progress
    tuning: Tuning
    def __init__(self, *, progress: TuneResponse.Progress | None = ..., tuning: Tuning | None = ...) -> None: ...

class ExportNetworkRequest(Message):
    session_id: _b.str
    network_id: _b.int
    options: RunOptions
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., options: RunOptions | None = ...) -> None: ...

class ExportNetworkResponse(Message):
    file: Tensor
    def __init__(self, *, file: Tensor | None = ...) -> None: ...

class TuningService:
    Tune: grpc.UnaryStreamMultiCallable[TuneRequest, TuneResponse]
    ExportNetwork: grpc.UnaryUnaryMultiCallable[ExportNetworkRequest, ExportNetworkResponse]
    def __init__(self, channel: grpc.Channel) -> None: ...

class Model(Message):
    name: _b.str
    versions: containers.RepeatedScalarFieldContainer[_b.int]
    state: _b.str
    reason: _b.str
    def __init__(self, *, name: _b.str | None = ..., versions: Iterable[_b.int] | None = ..., state: _b.str | None = ..., reason: _b.str | None = ...) -> None: ...

class ListModelsRequest(Message):
    def __init__(self) -> None: ...

class ListModelsResponse(Message):
    models: containers.RepeatedCompositeFieldContainer[Model]
    def __init__(self, *, models: Iterable[Model] | None = ...) -> None: ...

class LoadModelRequest(Message):
    name: _b.str
    def __init__(self, *, name: _b.str | None = ...) -> None: ...

class LoadModelResponse(Message):
    model: Model
    def __init__(self, *, model: Model | None = ...) -> None: ...

class UnloadModelRequest(Message):
    name: _b.str
    def __init__(self, *, name: _b.str | None = ...) -> None: ...

class UnloadModelResponse(Message):
    def __init__(self) -> None: ...

class SaveModelRequest(Message):
    session_id: _b.str
    network_id: _b.int
    name: _b.str
    options: RunOptions
    def __init__(self, *, session_id: _b.str | None = ..., network_id: _b.int | None = ..., name: _b.str | None = ..., options: RunOptions | None = ...) -> None: ...

class SaveModelResponse(Message):
    version: _b.int
    def __init__(self, *, version: _b.int | None = ...) -> None: ...

class OpenModelRequest(Message):
    session_id: _b.str
    name: _b.str
    version: _b.int
    def __init__(self, *, session_id: _b.str | None = ..., name: _b.str | None = ..., version: _b.int | None = ...) -> None: ...

class OpenModelResponse(Message):
    network_id: _b.int
    def __init__(self, *, network_id: _b.int | None = ...) -> None: ...

class ModelService:
    ListModels: grpc.UnaryUnaryMultiCallable[ListModelsRequest, ListModelsResponse]
    LoadModel: grpc.UnaryUnaryMultiCallable[LoadModelRequest, LoadModelResponse]
    UnloadModel: grpc.UnaryUnaryMultiCallable[UnloadModelRequest, UnloadModelResponse]
    SaveModel: grpc.UnaryUnaryMultiCallable[SaveModelRequest, SaveModelResponse]
    OpenModel: grpc.UnaryUnaryMultiCallable[OpenModelRequest, OpenModelResponse]
    def __init__(self, channel: grpc.Channel) -> None: ...

class InferTensor(Message):
    name: _b.str
    datatype: _b.str
    shape: containers.RepeatedScalarFieldContainer[_b.int]
    def __init__(self, *, name: _b.str | None = ..., datatype: _b.str | None = ..., shape: Iterable[_b.int] | None = ...) -> None: ...

class InferRequest(Message):
    model_name: _b.str
    model_version: _b.str
    inputs: containers.RepeatedCompositeFieldContainer[InferTensor]
    raw_input_contents: containers.RepeatedScalarFieldContainer[_b.bytes]
    def __init__(self, *, model_name: _b.str | None = ..., model_version: _b.str | None = ..., inputs: Iterable[InferTensor] | None = ..., raw_input_contents: Iterable[_b.bytes] | None = ...) -> None: ...

class InferResponse(Message):
    outputs: containers.RepeatedCompositeFieldContainer[InferTensor]
    raw_output_contents: containers.RepeatedScalarFieldContainer[_b.bytes]
    def __init__(self, *, outputs: Iterable[InferTensor] | None = ..., raw_output_contents: Iterable[_b.bytes] | None = ...) -> None: ...
