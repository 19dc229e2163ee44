"""Writes model.onnx and labels.txt for an image classifier on Hugging Face, given its name."""

import sys
from pathlib import Path

import torch
from transformers import AutoImageProcessor, AutoModelForImageClassification

name = sys.argv[1]
model = AutoModelForImageClassification.from_pretrained(name).eval()
processor = AutoImageProcessor.from_pretrained(name)
example = processor(torch.zeros(3, 256, 256), return_tensors="pt").pixel_values
torch.onnx.export(model, (example,), "model.onnx", output_names=["logits"], verbose=False)

labels = [label for _, label in sorted(model.config.id2label.items())]
Path("labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
mean, std = (",".join(map(str, values)) for values in (processor.image_mean, processor.image_std))
print(f"opserve run model.onnx --input PICTURE --mean {mean} --std {std} --labels labels.txt")
