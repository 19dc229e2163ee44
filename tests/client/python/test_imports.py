import ast
import graphlib
from pathlib import Path

import pytest

import opserve


def imports(folder):
    """What each module imports of its own package, in functions and under TYPE_CHECKING too."""
    files = {}
    for file in folder.rglob("*.py"):
        name = ".".join(file.relative_to(folder.parent).with_suffix("").parts)
        files[name.removesuffix(".__init__")] = file

    def imported(file):
        package = file.relative_to(folder.parent).parent.parts
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else ()
                source = ".".join([*base, *filter(None, [node.module])])
                for alias in node.names:
                    module = f"{source}.{alias.name}"
                    yield module if module in files else source

    return {name: files.keys() & imported(file) for name, file in files.items()}


def test_the_client_has_no_import_circle():
    graph = imports(Path(opserve.__file__).parent)
    assert "opserve._tensor" in graph["opserve._client"]
    graphlib.TopologicalSorter(graph).prepare()  # Its error names the circle.


@pytest.mark.parametrize(
    "closing",
    [
        "import p.a",
        "from p import a",
        "from p import A",
        "from ..a import A",
        "def f():\n    from .. import a",
        "if TYPE_CHECKING:\n    from p.a import A",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, closing):
    (tmp_path / "p/inner").mkdir(parents=True)
    (tmp_path / "p/__init__.py").write_text("from p.a import A")
    (tmp_path / "p/a.py").write_text("from p.inner import b")
    (tmp_path / "p/inner/b.py").write_text(closing)
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports(tmp_path / "p")).prepare()
