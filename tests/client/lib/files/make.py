"""Writes the files beside it, with other programs' encoders and their idea of the contents.

Run it in the environment of conformance/models.yml.
"""

import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
import safetensors.torch
import torch
from PIL import Image, ImageOps, PngImagePlugin

FOLDER = Path(__file__).parent
ORIENTATION_TAG = 0x112
NOISE = np.random.default_rng(0).integers(0, 65536, (10, 13, 4), np.uint16)

# Its classes are the colours of a picture.
CLASSIFIER = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[batch, 3, 4, 6] x) => (float[batch, 3] logits) <float[3] gain = {1, 2, 4}> {
    means = ReduceMean <axes = [2, 3], keepdims = 0> (x)
    logits = Mul(means, gain)
}"""


def interlaced_16_bit_png(samples: np.ndarray) -> bytes:
    """Pillow reads this kind, but cannot write it."""
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [row for y, x, dy, dx in [*passes, (1, 0, 2, 1)] for row in samples[y::dy, x::dx]]
    height, width, _ = samples.shape
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 1),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows)),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def exif(orientation: int) -> Image.Exif:
    tags = Image.Exif()
    tags.endian = "<>"[orientation % 2]
    tags[0x10F] = "a camera's maker"
    tags[ORIENTATION_TAG] = orientation
    return tags


def write_other_orientations(picture: Image.Image) -> None:
    """In the places and types that Pillow reads besides the standard's."""

    def big_endian(kind: int, value: bytes, rest: bytes = b"", count: int = 1) -> bytes:
        entry = struct.pack(">HHI", ORIENTATION_TAG, kind, count) + value
        return b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 1) + entry + bytes(4) + rest

    offset = struct.pack(">I", 26)
    for name, tags in {
        "long": big_endian(4, struct.pack(">I", 6)),
        "rational": big_endian(5, offset, struct.pack(">II", 16, 2)),
        "signed_byte": big_endian(6, struct.pack(">b3x", 3)),
        "signed_rational": big_endian(10, offset, struct.pack(">ii", -12, -2)),
        "float": big_endian(11, struct.pack(">f", 5)),
        "fraction": big_endian(11, struct.pack(">f", 6.5)),
        "double": big_endian(12, offset, struct.pack(">d", 7)),
        "ifd": big_endian(13, struct.pack(">I", 2)),
        "long8": big_endian(16, offset, struct.pack(">Q", 4)),
    }.items():
        picture.save(FOLDER / f"exif_{name}.jpg", exif=tags)
    attribute = b'<rdf:Description tiff:Orientation="8"/>'
    picture.save(FOLDER / "xmp.jpg", xmp=attribute)
    picture.save(FOLDER / "exif_before_xmp.jpg", xmp=attribute, exif=exif(1))
    no_value = big_endian(3, struct.pack(">H2x", 6), count=0)
    picture.save(FOLDER / "exif_count_0.jpg", xmp=attribute, exif=no_value)

    data = exif(5).tobytes()
    lines = data.hex("\n", -36)
    profile, element = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(data):8}\n{lines}\n", zip=True)
    element.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>7</tiff:Orientation>")
    picture.save(FOLDER / "raw_profile.png", pnginfo=profile)
    picture.save(FOLDER / "xmp.png", pnginfo=element)
    text = PngImagePlugin.PngInfo()
    text.add_text("exif", exif(6).tobytes())
    picture.save(FOLDER / "exif_text.png", pnginfo=text)


def write_pictures() -> None:
    rgba = Image.fromarray((NOISE >> 8).astype(np.uint8))
    rgb = rgba.convert("RGB")
    rgb.save(FOLDER / "rgb.png")
    rgba.save(FOLDER / "alpha.png")
    rgba.convert("LA").save(FOLDER / "grey_alpha.png")
    rgb.convert("1").save(FOLDER / "1_bit.png")
    rgb.quantize(16).save(FOLDER / "palette.png", transparency=3)
    rgb.save(FOLDER / "turned.png", exif=exif(6))
    (FOLDER / "16_bit_interlaced.png").write_bytes(interlaced_16_bit_png(NOISE[..., :3]))
    rgb.save(FOLDER / "rgb.jpg")
    rgb.save(FOLDER / "progressive.jpg", progressive=True)
    rgb.convert("L").save(FOLDER / "grey.jpg")
    Image.frombytes("CMYK", rgba.size, rgba.tobytes()).save(FOLDER / "cmyk.jpg")
    for orientation in range(2, 9):
        rgb.save(FOLDER / f"orientation_{orientation}.jpg", exif=exif(orientation))
    write_other_orientations(rgb)

    pictures = [*FOLDER.glob("*.png"), *FOLDER.glob("*.jpg")]
    decoded = {p.name: ImageOps.exif_transpose(Image.open(p)).convert("RGB") for p in pictures}
    arrays = {name: np.asarray(picture) for name, picture in decoded.items()}
    safetensors.numpy.save_file(arrays, FOLDER / "decoded.safetensors")

    def resized(width: int, height: int) -> np.ndarray:
        planes = [plane.convert("F") for plane in decoded["turned.png"].split()]
        return (
            np.stack([p.resize((width, height), Image.Resampling.BILINEAR) for p in planes]) / 255
        )

    arrays = {f"{w}x{h}": resized(w, h) for w, h in [(1, 1), (4, 5), (3, 17), (23, 6), (15, 19)]}
    arrays["grey"] = np.asarray(decoded["turned.png"].convert("F"))[None] / 255
    safetensors.numpy.save_file(arrays, FOLDER / "fitted.safetensors")


def write_dtypes() -> None:
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    names = ["bool", *integers, "float16", "bfloat16", "float32", "float64", "float8_e4m3fn"]
    tensors = {name: torch.tensor([[0, 1, 96]]).to(getattr(torch, name)) for name in names}
    tensors |= {"scalar": torch.tensor(-2.5), "empty": torch.zeros(0, 2)}
    safetensors.torch.save_file(tensors, FOLDER / "dtypes.safetensors", {"format": "pt"})


def write_archives() -> None:
    arrays = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "mask": np.array([True, False])}
    np.savez(FOLDER / "stored.npz", **arrays)
    np.savez_compressed(FOLDER / "deflated.npz", **arrays)


if __name__ == "__main__":
    write_pictures()
    write_dtypes()
    write_archives()
    onnx.save(onnx.parser.parse_model(CLASSIFIER), FOLDER / "classifier.onnx")
