"""What `lint-imports` cannot see: it compares only siblings, and knows nothing of attributes."""

import ast
from pathlib import Path

import grimp

import moorage


def test_no_module_imports_a_package_that_imports_it():
    graph = grimp.build_graph("moorage", cache_dir=None)
    circles = [
        (module, package)
        for module in graph.modules
        for package in graph.find_modules_directly_imported_by(module)
        if module.startswith(f"{package}.") and graph.chain_exists(package, module)
    ]
    assert not circles


def test_outsiders_see_the_engines_state_only_through_its_view():
    root, insiders = Path(moorage.__file__).parent, {"engine", "plugins", "custom", "config"}
    reaching = [
        f"{file.relative_to(root)}:{node.lineno}"
        for file in root.rglob("*.py")
        if file.relative_to(root).parts[0] not in insiders
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute)
        and node.attr == "state"
        and ast.unparse(node.value).endswith("engine")
    ]
    assert not reaching
