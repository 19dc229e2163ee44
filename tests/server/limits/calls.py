"""Bare gRPC calls, which nothing retries, chunks or checks on the way."""

from collections.abc import Callable, Sequence

import grpc
import opserve
import pytest
from opserve import errors
from opserve import messages as m

from tests.support.server import PATIENCE_SECONDS, Server, eventually

MIB = 1 << 20


def zeros(*shape: int, name: str = "", dtype: str = "float32") -> m.Tensor:
    return m.Tensor(name=name, dtype=dtype, shape=shape, init=m.Initializer(kind="zero"))


def node(op: str, inputs: Sequence[str], output: str, **attrs: object) -> m.Node:
    made = m.Node(op=op, inputs=inputs, outputs=[output])
    made.attrs.update(attrs)
    return made


def chain(
    op: str, length: int, shape: Sequence[int], /, *others: str, **attrs: object
) -> m.Network:
    """Applies `op` again and again to the input "x". `others` are its further operands."""
    names = ["x", *(f"v{i}" for i in range(length))]
    nodes = [node(op, [names[i], *others], names[i + 1], **attrs) for i in range(length)]
    x = m.Tensor(name="x", dtype="float32", shape=shape)
    return m.Network(inputs=[x], nodes=nodes, outputs=names[-1:])


def refusal(call: Callable[[], object]) -> opserve.Error:
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return errors.from_grpc(caught.value, "the server")


class Caller:
    """A connection of its own, so a client of its own, with a session."""

    def __init__(self, server: Server) -> None:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        self.server = server
        self.channel = grpc.insecure_channel(server.grpc, options)
        self.service = m.OpService(self.channel)
        self.new_session()

    def new_session(self) -> None:
        self.session = self.service.CreateSession(m.CreateSessionRequest()).session_id

    def info(self) -> m.GetServerInfoResponse:
        return self.service.GetServerInfo(m.GetServerInfoRequest(), PATIENCE_SECONDS)

    def count(self, name: str) -> int:
        return int(self.info().counters[name])

    def used_bytes(self) -> int:
        return int(self.info().backends[0].memory_used_bytes)

    def keep(self, size: int) -> m.Tensor:
        request = m.CreateTensorRequest(session_id=self.session, tensor=zeros(size, dtype="uint8"))
        return self.service.CreateTensor(request).tensor

    def op_request(
        self, op: str, *inputs: m.Tensor, attrs: dict[str, object] | None = None, **fields: object
    ) -> m.RunOpRequest:
        request = m.RunOpRequest(session_id=self.session, op=op, inputs=inputs, **fields)
        request.attrs.update(attrs or {})
        return request

    def op(
        self, op: str, *inputs: m.Tensor, attrs: dict[str, object] | None = None, **fields: object
    ) -> m.RunOpResponse:
        return self.service.RunOp(
            self.op_request(op, *inputs, attrs=attrs, **fields), PATIENCE_SECONDS
        )

    def create(self, network: m.Network) -> int:
        request = m.CreateNetworkRequest(session_id=self.session, network=network)
        return int(self.service.CreateNetwork(request).network.id)

    def run_request(
        self, network_id: int, *inputs: m.Tensor, **fields: object
    ) -> m.RunNetworkRequest:
        return m.RunNetworkRequest(
            session_id=self.session, network_id=network_id, inputs=inputs, **fields
        )

    def run(self, network: m.Network, **fields: object) -> m.RunNetworkResponse:
        inputs = [zeros(*x.shape, name=x.name) for x in network.inputs]
        request = self.run_request(self.create(network), *inputs, **fields)
        return self.service.RunNetwork(request, PATIENCE_SECONDS)

    def endless_request(self) -> m.RunNetworkRequest:
        """Minutes of work in small steps."""
        network = self.create(chain("MatMul", 4000, [1536, 1536], "x"))
        return self.run_request(network, zeros(1536, 1536, name="x"))

    def occupy_the_lane(self) -> grpc.Future:
        """Of a server with one thread, until the result is cancelled."""
        runs = self.count("runs")
        running = self.service.RunNetwork.future(self.endless_request())
        eventually(lambda: self.count("runs") > runs)
        return running
