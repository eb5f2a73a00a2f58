"""The circles that `lint-imports` cannot see, since it compares only siblings."""

import grimp


def test_no_module_imports_a_package_that_imports_it():
    graph = grimp.build_graph("moorage", cache_dir=None)
    circles = [
        (module, package)
        for module in graph.modules
        for package in graph.find_modules_directly_imported_by(module)
        if module.startswith(f"{package}.") and graph.chain_exists(package, module)
    ]
    assert not circles
