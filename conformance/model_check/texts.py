"""Inputs of the models that read text, at any length."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

import huggingface_hub
import numpy as np
import tokenizers

from .runtimes import Arrays, Peer

PIPER = "rhasspy/piper-voices"
KOKORO = ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
# The first sentence of FABLE.
PHONEMES = (
    "ðə nˈɔːɹθ wˈɪnd ænd ðə sˈʌn wɜː dɪspjˈuːɾɪŋ wˈɪtʃ wʌzðə stɹˈɔŋɡɚ, "
    "wɛn ɐ tɹˈævəlɚ kˈeɪm ɐlˈɔŋ ɹˈæpt ɪn ɐ wˈɔːɹm klˈoʊk. "
)
FABLE = (
    "The North Wind and the Sun were disputing which was the stronger, when a traveller came along "
    "wrapped in a warm cloak. They agreed that the one who first succeeded in making the traveller "
    "take his cloak off should be considered stronger than the other."
)
T5_LAYERS, T5_HEADS, T5_HEAD_SIZE = 6, 8, 64


def sentences(batch: int, length: int) -> Arrays:
    """Random tokens. Each sentence after the first is padded more than the one before."""
    random = np.random.default_rng(length)
    lengths = length - np.arange(batch) * (length // batch)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape) * mask,
    }


def prose(repository: str, words: int) -> Arrays:
    """The fable's first words, through a model's own tokenizer."""
    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(repository, "tokenizer.json")
    )
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(" ".join(FABLE.split()[:words])).ids], np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def phonemes(count: int) -> Iterable[str]:
    """Each count starts at a place of its own."""
    return itertools.islice(itertools.cycle(PHONEMES), count, 2 * count)


def hub_json(repository: str, file: str) -> dict[str, dict[str, dict[str, int]]]:
    text = Path(huggingface_hub.hf_hub_download(repository, file)).read_text()
    return dict(json.loads(text))


def piper_file(voice: str) -> str:
    return f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"


def piper(voice: str, count: int) -> Arrays:
    """Both noise scales are 0, so the random draws have no effect."""
    ids = hub_json(PIPER, f"{piper_file(voice)}.json")["phoneme_id_map"]
    symbols = "_".join(["^", *phonemes(count), "$"])
    tokens = np.array([[i for symbol in symbols for i in ids[symbol]]], np.int64)
    return {
        "input": tokens,
        "input_lengths": np.array([tokens.size], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro(count: int) -> Arrays:
    """The style is random, in place of a voice's."""
    ids = hub_json(KOKORO[0], "tokenizer.json")["model"]["vocab"]
    return {
        "input_ids": np.array([[0, *(ids[symbol] for symbol in phonemes(count)), 0]], np.int64),
        "style": np.random.default_rng(2).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


class T5:
    """Inputs of the merged decoder, from the encoder beside it and from its own first step."""

    def __init__(self, decoder: Path) -> None:
        self._encoder = Peer(decoder.with_name("encoder_model.onnx"))
        self._decoder = Peer(decoder)

    def first_step(self, batch: int, length: int, tokens: int = 1) -> Arrays:
        """For the branch with no cache. `length` is the encoder's."""
        source = sentences(batch, length)
        del source["token_type_ids"]
        empty = np.empty((batch, T5_HEADS, 0, T5_HEAD_SIZE), np.float32)
        parts = itertools.product(range(T5_LAYERS), ("decoder", "encoder"), ("key", "value"))
        return {
            "encoder_attention_mask": source["attention_mask"],
            "input_ids": sentences(batch, tokens)["input_ids"],
            "encoder_hidden_states": self._encoder.run(source)["last_hidden_state"],
            "use_cache_branch": np.array([False]),
        } | {f"past_key_values.{i}.{side}.{part}": empty for i, side, part in parts}

    def later_step(self, batch: int, length: int, tokens: int) -> Arrays:
        """For the branch with a cache, which holds `tokens` tokens."""
        first = self.first_step(batch, length, tokens)
        outputs = self._decoder.run(first)
        last = outputs.pop("logits")[:, -1:].argmax(-1)
        cache = {name.replace("present", "past_key_values"): x for name, x in outputs.items()}
        return first | cache | {"input_ids": last, "use_cache_branch": np.array([True])}
