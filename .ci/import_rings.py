#!/usr/bin/env python3
"""Fails if sibling modules of a crate import each other, directly or in a ring.

An import in `a::x` of an item in `b::y` counts as `a` importing `b`. A module may use the items
of its parents and children. A name that a parent only re-exports counts for the module that
defines it. Test code is left out.

usage: .ci/import_rings.py [SOURCE_DIRECTORY...]
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# A path from the crate's root, such as ("report", "json").
Name = tuple[str, ...]
# For each module, the siblings that it imports, each with one place where it does so.
Graph = dict[Name, dict[Name, str]]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""",
    re.DOTALL,
)
TEST_ITEM = re.compile(r"#\[cfg\((?:all\()?test\b[^;{]*[;{]")
USE = re.compile(r"\buse\s+([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")
DEFINITION = re.compile(r"\b(?:struct|enum|trait|type|fn|const|static)\s+(?=(\w+))")


@dataclass
class Module:
    file: Path
    # What each `use` brings in, by the name that it gets.
    imports: dict[str, Name]
    globs: list[Name]
    # Every path that is written, in a `use` or elsewhere.
    paths: list[Name]
    definitions: set[str]
    words: set[str]


def without_tests(code: str) -> str:
    while item := TEST_ITEM.search(code):
        end, depth = item.end(), item[0].count("{")
        while depth:
            depth += {"{": 1, "}": -1}.get(code[end], 0)
            end += 1
        code = code[: item.start()] + code[end:]
    return code


def expand(tree: str) -> Iterator[tuple[str, Name]]:
    """Gives the local name and the path of each leaf of a `use` tree."""
    prefixes: list[Name] = [()]
    for text, end in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, *alias = re.split(r"\s+as\s+", text)
        path = prefixes[-1] + tuple(re.findall(r"\w+|\*", written))
        if end == "{":
            prefixes.append(path)
        elif written.strip():
            path = path[:-1] if path[-1] == "self" else path
            yield (alias[0].strip() if alias else path[-1]), path
        if end == "}":
            prefixes.pop()


def read_module(file: Path) -> Module:
    code = without_tests(COMMENT_OR_LITERAL.sub(" ", file.read_text()))
    leaves = [leaf for tree in USE.findall(code) for leaf in expand(tree)]
    body = USE.sub("", code)
    inline = [tuple(path.split("::")) for path in PATH.findall(body)]
    return Module(
        file,
        imports=dict(leaves),
        globs=[path[:-1] for name, path in leaves if name == "*"],
        paths=[path for _, path in leaves] + inline,
        definitions=set(DEFINITION.findall(body)),
        words=set(re.findall(r"\w+", body)),
    )


def read_crate(source: Path) -> dict[Name, Module]:
    modules = {}
    for file in sorted(source.rglob("*.rs")):
        name = file.relative_to(source).with_suffix("").parts
        if name[-1] == "mod" or name in [("lib",), ("main",)]:
            name = name[:-1]
        if not any(part == "tests" or part.endswith("_tests") for part in name):
            modules[name] = read_module(file)
    return modules


def reached(crate: dict[Name, Module], here: Name, path: Name) -> list[Name]:
    """The modules that `path` leads to from `here`: the one it names, then those behind re-exports."""
    for index, part in enumerate(path):
        if part == "crate":
            here = ()
        elif part == "super":
            here = here[:-1]
        elif (*here, part) in crate:
            here = (*here, part)
        elif part != "self":
            # A path that begins with any other name is of another crate, or has its own `use`.
            return [here, *behind(crate, here, path[index:])] if index else []
    return [here]


def behind(crate: dict[Name, Module], here: Name, path: Name) -> list[Name]:
    """The modules from which `here` has the first name of `path`, if it does not define that name."""
    module = crate[here]
    if path[0] != "*" and path[0] in module.imports:
        return reached(crate, here, module.imports[path[0]] + path[1:])
    sources = [source for glob in module.globs for source in reached(crate, here, glob)]
    return [source for source in sources if path[0] in crate[source].definitions]


def sibling_imports(crate: dict[Name, Module]) -> Graph:
    graph: Graph = {}
    for name, module in crate.items():
        words = sorted(module.words - module.definitions)
        by_glob = [(*glob, word) for glob in module.globs for word in words]
        for path in module.paths + by_glob:
            for target in reached(crate, name, path):
                pairs = enumerate(zip(name, target, strict=False), start=1)
                if depth := next((at for at, (a, b) in pairs if a != b), None):
                    place = f"{module.file}: {'::'.join(path)}"
                    graph.setdefault(name[:depth], {}).setdefault(target[:depth], place)
    return graph


def rings(graph: Graph) -> Iterator[str]:
    """Describes rings until none is left. It takes one import of each out of `graph`."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            ring: list[Name] = error.args[1][::-1]
        title = " -> ".join("::".join(name) for name in ring)
        yield "\n    ".join([title, *(graph[a][b] for a, b in pairwise(ring))])
        del graph[ring[-2]][ring[-1]]


def main() -> int:
    patterns = ["src", "crates/*/src", "setup/src", "capi/src"]
    sources = [Path(argument) for argument in sys.argv[1:]]
    sources = sources or [path for it in patterns for path in Path().glob(it)]
    if not sources or not all(source.is_dir() for source in sources):
        sys.exit("no such source directory; try: run this from the top of the checkout")
    found = [ring for it in sources for ring in rings(sibling_imports(read_crate(it)))]
    for ring in found:
        print(f"import ring: {ring}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
