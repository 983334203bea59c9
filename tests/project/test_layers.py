"""Imports and includes run one way. The order is the table of layers in docs/design.md."""

import ast
import graphlib
import re

from support import ROOT

FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "cuhash").rglob("*.py")
}


def imports_of(module):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def part_of(module):
    return [*module.split("."), "__init__"][1]


def test_each_part_imports_only_from_those_before_it():
    table = (ROOT / "docs" / "design.md").read_text().partition("| In `cuhash/` |")[2]
    order = re.findall(r"`(\w+)/?`", " ".join(re.findall(r"(?m)^\| (`.*?) \|", table)))
    assert sorted(order) == sorted({*map(part_of, FILES)})
    upward = [
        (module, imported)
        for module in FILES
        for imported in imports_of(module)
        if imported in FILES and order.index(part_of(imported)) > order.index(part_of(module))
    ]
    assert upward == []


def test_no_files_import_each_other():
    graph = {module: FILES.keys() & imports_of(module) for module in FILES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_where_other_libraries_are_imported():
    def users_of(library):
        return {
            part_of(module)
            for module in FILES
            if any(name.split(".")[0] == library for name in imports_of(module))
        }

    assert users_of("cuda") == {"_jit", "_runtime", "_interop"}
    assert users_of("torch") == {"distributed", "torch"}
    assert users_of("jax") == {"jax"}
    assert users_of("cupy") == set()


def test_the_public_headers_include_no_kernel_and_no_headers_each_other():
    sources = ROOT / "nvrtc_src"
    graph = {
        str(file.relative_to(sources)): re.findall(
            r"#include <((?!cub/)\S+\.cuh)>", file.read_text()
        )
        for file in sources.rglob("*.cu*")
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == graph.keys()
    public = {header for file in graph if file.startswith("cuhash/") for header in graph[file]}
    assert {header.split("/")[0] for header in public} == {"cuhash"}


def test_an_op_neither_allocates_nor_waits():
    forbidden = {"allocate", "allocate_in_graph", "release", "synchronize", "download", "upload"}
    used = {
        (module, node.attr)
        for module, file in FILES.items()
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in forbidden
    }
    assert "_interop" in {part_of(module) for module, _ in used}
    assert [use for use in used if part_of(use[0]) == "_ops"] == []


def test_kernels_and_tests_lie_in_folders():
    assert [
        *(ROOT / "nvrtc_src" / "kernels").glob("*.cu*"),
        *(ROOT / "tests").glob("test_*.py"),
    ] == []
