# mypy: disable-error-code="import-not-found, import-untyped"
"""Models whose sizes change with every call, checked against ONNX Runtime."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
import transformers
from figures import Figure
from opserve import OpserveError, Programs
from protocol import DELIVERY_RESIDENT, Message, v1
from session import Arrays, Session, connect, decoded, encoded

TOLERANCE = 1e-4  # Of the largest output.
TOKENS = 200
PROMPT = (
    "<|im_start|>user\nTell a long story about a lighthouse.<|im_end|>\n<|im_start|>assistant\n"
)
# A compile costs about the same at any length, so it weighs most on short sentences.
LENGTHS = (range(8, 108), range(8, 508, 5))

# Takes the inputs other than the cache, which it keeps from step to step, and gives the logits.
Step = Callable[[Arrays], np.ndarray]


def peer_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def check(what: str, got: np.ndarray, want: np.ndarray) -> None:
    if got.shape != want.shape:
        raise OpserveError(f"{what}: the shape is {got.shape}, and ONNX Runtime's is {want.shape}")
    error = np.abs(got - want).max() / np.abs(want).max()
    if not error <= TOLERANCE:
        raise OpserveError(f"{what}: off ONNX Runtime's by {error:.1e} of the largest")


class Decoder:
    """A language model as optimum exports it: `present.*` is the next `past_key_values.*`."""

    def __init__(self, folder: Path) -> None:
        self.model = folder / "model.onnx"
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.prompt: list[int] = tokenizer.encode(PROMPT).ids
        config = transformers.AutoConfig.from_pretrained(folder)
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = config.hidden_size // config.num_attention_heads
        empty = np.empty((1, heads, 0, width), np.float32)
        parts = [f"{i}.{x}" for i in range(config.num_hidden_layers) for x in ("key", "value")]
        self._empty_cache = {f"past_key_values.{part}": empty for part in parts}
        self._presents = [f"present.{part}" for part in parts]

    def sequence_config(self) -> str:
        """A config.pbtxt under which a served model keeps the cache as a sequence's state."""
        states = [
            f"""state {{ input_name: "{past}" output_name: "{present}" data_type: TYPE_FP32
                dims: [{x.shape[1]}, -1, {x.shape[3]}]
                initial_state {{ data_type: TYPE_FP32
                                 dims: {list(x.shape[1:])} zero_data: true }} }}"""
            for (past, x), present in zip(self._empty_cache.items(), self._presents, strict=True)
        ]
        return f"max_batch_size: 8 sequence_batching {{ {' '.join(states)} }}"

    def on_peer(self, session: onnxruntime.InferenceSession) -> Step:
        """The cache stays in ONNX Runtime's own buffers, so it is never copied."""
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        cache = {name: wrap(x) for name, x in self._empty_cache.items()}

        def step(inputs: Arrays) -> np.ndarray:
            feed = {name: wrap(x) for name, x in inputs.items()} | cache
            logits, *presents = session.run_with_ort_values(["logits", *self._presents], feed)
            cache.update(zip(self._empty_cache, presents, strict=True))
            return logits.numpy()

        return step

    def on_opserve(self, session: Session, network_id: int) -> Step:
        """The cache stays on the server. A step runs, reads the logits and frees the old cache."""
        cache: list[Message] = encoded(self._empty_cache)

        def step(inputs: Arrays) -> np.ndarray:
            request = {"network_id": network_id, "inputs": [*encoded(inputs), *cache]}
            outputs = session.call("RunNetwork", **request, delivery=DELIVERY_RESIDENT).outputs
            ids = {output.name: output.id for output in outputs}
            logits = session.call("GetTensor", id=ids["logits"]).tensor
            session.call("DeleteTensors", ids=[ids["logits"], *(x.id for x in cache if x.id)])
            cache[:] = (
                v1.Tensor(name=past, id=ids[present])
                for past, present in zip(self._empty_cache, self._presents, strict=True)
            )
            return decoded(logits)

        return step


@dataclass
class Decoding:
    tokens: list[int]  # The likeliest after each step.
    logits: np.ndarray  # A row for each step.
    prompt_seconds: float
    token_ms: float  # The mean of the steps after the prompt's.


def decode(step: Step, prompt: list[int], count: int, forced: Sequence[int] = ()) -> Decoding:
    """Greedily, or else along `forced`, so that a near tie cannot send two runs different ways."""
    tokens: list[int] = []
    logits = []
    clock = [time.perf_counter()]
    new = prompt
    for length in range(len(prompt), len(prompt) + count + 1):
        inputs = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, length), np.int64),
            "position_ids": np.arange(length - len(new), length, dtype=np.int64)[None],
        }
        logits.append(step(inputs)[0, -1].copy())
        tokens.append(int(logits[-1].argmax()))
        new = [(forced or tokens)[len(tokens) - 1]]
        clock.append(time.perf_counter())
    token_ms = (clock[-1] - clock[1]) * 1e3 / count
    return Decoding(tokens, np.stack(logits), clock[1] - clock[0], token_ms)


def decoding(programs: Programs, threads: int, folder: Path) -> Iterator[Figure]:
    decoder = Decoder(folder)

    def on_peer() -> tuple[float, Decoding]:
        begin = time.perf_counter()
        session = peer_session(decoder.model, threads)
        return time.perf_counter() - begin, decode(decoder.on_peer(session), decoder.prompt, TOKENS)

    peer_load_seconds, peer = on_peer()
    with programs.serve("cpu", threads) as server, connect(server) as session:
        begin = time.perf_counter()
        network_id = session.load_onnx(decoder.model)
        load_seconds = time.perf_counter() - begin
        first, second = (
            decode(decoder.on_opserve(session, network_id), decoder.prompt, TOKENS, peer.tokens)
            for _ in range(2)
        )
    for ours in (first, second):
        check("SmolLM2's logits", ours.logits, peer.logits)
    # The peer runs before and after, and its faster time counts.
    peer_ms = min(peer.token_ms, on_peer()[1].token_ms)

    ready, peer_ready = load_seconds + first.prompt_seconds, peer_load_seconds + peer.prompt_seconds
    yield Figure("SmolLM2: seconds from the file to a first token", threads, ready, peer_ready)
    for which, ms, bar in (("first", first.token_ms, 1), ("second", second.token_ms, None)):
        name = f"SmolLM2: ms per token of {TOKENS}, the {which} time through"
        yield Figure(name, threads, ms, peer_ms, peer_ms / ms, at_least=bar)


def sentence(length: int) -> Arrays:
    tokens = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def new_lengths(programs: Programs, threads: int, model: Path, lengths: range) -> Iterator[Figure]:
    """Each length runs twice in a row, so that a disturbance falls on both runs alike."""
    sentences = [sentence(length) for length in np.random.default_rng(0).permutation(lengths)]
    peer = peer_session(model, threads)
    expected = [peer.run(None, inputs)[0] for inputs in sentences]
    del peer  # Its threads would spin.

    ms = np.empty((len(sentences), 2))
    with programs.serve("cpu", threads) as server, connect(server) as session:
        network_id = session.load_onnx(model)
        session.run(network_id, sentence(lengths.stop))  # Pays what is paid once.
        for row, repeat in np.ndindex(ms.shape):
            begin = time.perf_counter()
            got = session.run(network_id, sentences[row])
            ms[row, repeat] = (time.perf_counter() - begin) * 1e3
            check("MiniLM's output", got, expected[row])
    new, cached = ms.mean(0).tolist()
    what = f"MiniLM, {len(lengths)} lengths from {lengths[0]} to {lengths[-1]}: mean ms"
    yield Figure(f"{what}, cached", threads, cached)
    name = f"{what} when new, and over cached"
    yield Figure(name, threads, new, ratio=new / cached, at_most=1.1)
