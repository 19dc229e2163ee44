"""Writes model.onnx and labels.txt for an image classifier on Hugging Face, given its name."""

import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

if len(sys.argv) != 2:
    sys.exit("usage: export_classifier.py NAME, such as microsoft/resnet-50")
model = AutoModelForImageClassification.from_pretrained(sys.argv[1]).eval()
processor = AutoImageProcessor.from_pretrained(sys.argv[1])
black, white = (
    processor(Image.new("RGB", (256, 256), colour), return_tensors="pt").pixel_values
    for colour in ("black", "white")
)
torch.onnx.export(model, (black,), "model.onnx", output_names=["logits"], verbose=False)

labels = [label for _, label in sorted(model.config.id2label.items())]
Path("labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")

# Processors keep their mean and deviation in different places, but these two pictures show them.
deviations = 1 / (white - black)[0, :, 0, 0]
means = -black[0, :, 0, 0] * deviations
mean, std = (",".join(f"{value:.4g}" for value in values) for values in (means, deviations))
print(f"opserve run model.onnx --input PICTURE --mean {mean} --std {std} --labels labels.txt")
