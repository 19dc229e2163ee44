# mypy: disable-error-code="import-not-found, import-untyped"
"""Inputs for trained models. Different numbers give different samples."""

import itertools
import pydoc_data.topics
import re

import numpy as np
import skimage.data
import torch
import transformers
from torch import Tensor
from torchvision.transforms import v2

PHOTOGRAPHS = ["astronaut", "chelsea", "coffee", "rocket", "stereo_motorcycle"]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SAMPLING_RATE, CLIP_SECONDS = 16000, 30


def picture(number: int, size: tuple[int, int] = (224, 224)) -> list[Tensor]:
    """A random part of one of scikit-image's photographs."""
    pixels = getattr(skimage.data, PHOTOGRAPHS[number % len(PHOTOGRAPHS)])()
    whole = torch.from_numpy(pixels[0] if isinstance(pixels, tuple) else pixels).permute(2, 0, 1)
    torch.manual_seed(number)
    part = v2.RandomHorizontalFlip()(v2.RandomResizedCrop(size, scale=(0.2, 1))(whole / 255))
    return [v2.Normalize(IMAGENET_MEAN, IMAGENET_DEVIATION)(part)[None]]


def text(repository: str, number: int, length: int = 128) -> list[Tensor]:
    """The tokens and the mask of a passage of Python's manual."""
    topics = (re.sub(r"[\s*=-]+", " ", topic) for topic in pydoc_data.topics.topics.values())
    passage = next(itertools.islice((t for t in topics if len(t) > 8 * length), number, None))
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokens = tokenizer(passage, truncation=True, max_length=length, return_tensors="pt")
    return [tokens["input_ids"], tokens["attention_mask"]]


def vowels(repository: str, number: int) -> list[Tensor]:
    """The spectrogram of synthetic syllables: harmonics under two formants, and some noise."""
    random = np.random.default_rng(number)
    time = np.arange(SAMPLING_RATE // 4) / SAMPLING_RATE
    syllables = []
    for _ in range(4 * CLIP_SECONDS):
        harmonics = random.uniform(90, 240) * np.arange(1, 30)[:, None]
        formants = random.uniform([300, 900], [900, 2500])
        gains = np.exp(-(((harmonics - formants) / 200) ** 2)).sum(1, keepdims=True)
        voice = (gains * np.sin(2 * np.pi * harmonics * time)).sum(0) * np.hanning(time.size)
        syllables.append(random.uniform(0, 0.1) * voice + random.normal(0, 0.002, time.size))
    extract = transformers.AutoFeatureExtractor.from_pretrained(repository)
    features = extract(np.concatenate(syllables), sampling_rate=SAMPLING_RATE, return_tensors="pt")
    return [features["input_features"]]


def latents(number: int) -> list[Tensor]:
    """A noisy latent, its time step and the embedding of a prompt."""
    torch.manual_seed(number)
    return [torch.randn(1, 4, 32, 32), 1000 * torch.rand(1), torch.randn(1, 77, 768)]
