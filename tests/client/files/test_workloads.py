"""A workload file runs the same however it was saved, and a fault in it is named."""

import unicodedata

import numpy as np
import pytest

# The largest of each 2x2 window of 0..8 in a 3x3 image, which is padded at its end.
WORKLOAD = """{
  "name": "pool",
  "network": {
    "inputs": [{"name": "x", "dtype": "float32", "shape": [1, 1, 3, 3]}],
    "nodes": [{"op": "MaxPool", "inputs": ["x"], "outputs": ["y"],
               "attrs": {"kernel_size": 2, "stride": 2, "pad_mode": "same"}}],
    "outputs": ["y"]
  },
  "rtol": 0,
  "cases": [{
    "inputs": {"x": {"dtype": "float32", "shape": [1, 1, 3, 3], "file": "x.npy"}},
    "expect": {"y": {"dtype": "float32", "shape": [1, 1, 2, 2], "values": [4, 5, 7, 8]}}
  }]
}
"""


def save(folder, changes, name="pool.json", image="x.npy", encoding="utf-8", newline="\n"):
    text = WORKLOAD.replace("x.npy", image)
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / image, np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3))
    (folder / name).write_text(text, encoding, newline=newline)
    return folder / name


HABITS = {
    "clean": ({}, {}),
    "byte-order mark": ({}, {"encoding": "utf-8-sig"}),
    "CRLF": ({}, {"newline": "\r\n"}),
    "tabs": ({"  ": "\t"}, {}),
    "non-ASCII values": ({'"x"': '"größe"', '"y"': '"出力 1"'}, {}),
    "escaped names": ({'"name": "x"': '"name": "\\u00e9"', '"x"': '"é"'}, {}),
    "non-ASCII files": ({}, {"name": "prüfung 1.json", "image": "画像 (2).npy"}),
    "decomposed accents": ({}, {"image": unicodedata.normalize("NFD", "é.npy")}),
    "upper-case pad_mode": ({'"same"': '"SAME"'}, {}),
    "capitalised pad_mode": ({'"same"': '"Same"'}, {}),
    "upper-case extension": ({}, {"name": "POOL.JSON"}),
    "numbers with a point": ({'"stride": 2': '"stride": 2.0', "[1, 1,": "[1.0, 1e0,"}, {}),
    "null for a default": ({'"rtol": 0': '"rtol": null'}, {}),
    "all at once": (
        {'"same"': '"sAME"', '"y"': '"é"'},
        {"encoding": "utf-8-sig", "newline": "\r\n", "image": "é è.npy"},
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_runs_as_a_clean_one_does(habit, run_test, tmp_path):
    changes, options = HABITS[habit]
    folder = tmp_path / "Meine Tests (Kopie 2)" / "größe"
    save(folder / "right", changes, **options)
    save(folder / "wrong", changes | {"7, 8]": "7, 9]"}, **options)
    code, output = run_test(folder)
    assert code == 1
    assert "1 passed, 1 failed" in output
    assert "got 8, want 9" in output


FAULTS = [
    # Syntax.
    ('"pool",', '"pool"', "line 3, column"),
    ("7, 8]", "7, 8,]", "line 12, column"),
    ('"same"', "“same”", "line 6, column"),
    ('"rtol": 0,', "// exact", "line 9, column"),
    ('"rtol": 0', '"rtol": 1e999', "line 9: number overflow"),
    ("[4, 5, 7, 8]", "[" * 1000, "line 12: lists and objects nest more than 32 deep"),
    # Spelling.
    ('"MaxPool"', '"Maxpol"', 'unknown op "Maxpol"; did you mean "MaxPool"?'),
    ('"stride"', '"strides"', 'unknown attribute "strides"; did you mean "stride"?'),
    ('"rtol"', '"rtoll"', "line 9: no such field: 'rtoll'; did you mean \"rtol\"?"),
    ('"attrs"', '"atrs"', "line 6: no such field: 'atrs'; did you mean \"attrs\"?"),
    ('"values"', '"Values"', "line 12: no such field: 'Values'; did you mean \"values\"?"),
    ('"expect"', '"want"', "line 12: no such field: 'want'; the fields are inputs, expect"),
    # Either value might be the one that was meant.
    ('"rtol": 0', '"rtol": 0, "rtol": 1', "line 9: rtol is given twice"),
    ('"stride": 2', '"stride": 1, "stride": 2', "network.nodes[0].attrs.stride is given twice"),
    ('"expect": {', '"expect": {"y": {}, ', "line 12: cases[0].expect.y is given twice"),
    # The kind of a value.
    ('["y"]\n', '"y"\n', "line 7: network.outputs must be a list, not a string"),
    ('["y"]\n', "7\n", "line 7: network.outputs must be a list, not a number"),
    ('["x"]', '["x", 1]', "line 5: network.nodes[0].inputs[1] must be a string, not a number"),
    ('{"x": {', '{"x": "x.npy", "z": {', "cases[0].inputs.x must be an object, not a string"),
    ("[4, 5, 7, 8]", "4", "line 12: cases[0].expect.y.values must be a list, not a number"),
    ('"rtol": 0', '"compare": "yes"', "line 9: compare must be true or false, not a string"),
    ('"rtol": 0', '"rtol": [0]', "line 9: rtol must be a number, not a list"),
    (WORKLOAD, "[]", "line 1: the file must be an object, not a list"),
    (
        '"network": {',
        '"network": "m.onnx", "error": {',
        'line 3: network must be an object; a model is named as {"onnx": "model.onnx"}',
    ),
]


@pytest.mark.parametrize(("old", "new", "message"), FAULTS, ids=range(len(FAULTS)))
def test_a_fault_is_named(old, new, message, run_test, tmp_path):
    code, output = run_test(save(tmp_path, {old: new}, encoding="utf-8-sig", newline="\r\n"))
    assert code != 0
    assert message in output


@pytest.mark.parametrize(("encoding", "message"), [("utf-16", "UTF-16"), ("cp1252", "UTF-8")])
def test_another_encoding_is_named(encoding, message, run_test, tmp_path):
    code, output = run_test(save(tmp_path, {'"pool"': '"größe"'}, encoding=encoding))
    assert code != 0
    assert message in output
