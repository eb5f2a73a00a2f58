"""What goes into the wheel and the source archive."""

from pathlib import Path

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[2]


def contents(builder):
    return {file.distribution_path for file in builder(str(ROOT)).recurse_included_files()}


def test_the_wheel_has_every_file_of_the_package_and_no_other():
    source = ROOT / "src"
    files = (path for path in (source / "moorage").rglob("*") if path.is_file())
    wanted = {str(path.relative_to(source)) for path in files if "__pycache__" not in path.parts}
    assert contents(WheelBuilder) == wanted
    assert {Path(each).suffix for each in wanted} >= {".typed", ".yaml", ".html", ".css", ".js"}


def test_the_source_archive_has_the_package_and_no_junk():
    archived = contents(SdistBuilder)
    assert {f"src/{each}" for each in contents(WheelBuilder)} <= archived
    parts = {part for each in archived for part in Path(each).parts}
    hidden = {part for part in parts if part.startswith(".") or part == "__pycache__"}
    assert hidden <= {".gitignore", ".dockerignore", ".helmignore"}
