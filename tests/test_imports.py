import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gmnbio"
LEAVES = ["errors", "settings", "gene_sets", "missing", "lookup", "times", "metrics", "migration", "ordered"]
MAY_IMPORT = {
    **{leaf: set(LEAVES[:index]) for index, leaf in enumerate(LEAVES)},
    "chain": {"errors"},
    "io": {*LEAVES},
    "pp": {*LEAVES, "chain"},
    "fewshot": {"errors", "chain"},
    "stats": {"errors"},
    "courses": {*LEAVES, "pp", "stats"},
    "tl": {*LEAVES, "io", "pp", "chain", "fewshot", "stats", "courses"},
    "evaluation": {*LEAVES, "tl", "chain"},
    "pl": {*LEAVES, "io", "pp", "stats", "courses"},
    "report": {*LEAVES, "io", "pp", "tl", "pl"},
    "pipeline": {"courses", *LEAVES, "io", "pp", "chain", "tl", "evaluation", "report", "the whole package"},
    "project": {*LEAVES, "pipeline", "the whole package"},
    "cli": {*LEAVES, "pipeline", "project", "evaluation", "report", "the whole package"},
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = [*(prefix + alias.name).split("."), "the whole package"]
                if package == "gmnbio" and part != "__version__":
                    yield part


@pytest.mark.parametrize("part", sorted(path.stem for path in PACKAGE.glob("[a-z]*")))
def test_imports_run_one_way(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    found = {name for path in files for name in imported_parts(path)}
    assert found - {part} <= MAY_IMPORT[part]


@pytest.mark.parametrize("package", sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")))
def test_no_package_reaches_into_the_private_modules_of_another(package):
    reach = re.compile(rf"gmnbio\.{package}(\.\w+)*(\.| import )_[a-z]")
    others = [path for path in PACKAGE.rglob("*.py") if PACKAGE / package not in path.parents]
    assert not [str(path) for path in others if reach.search(path.read_text(encoding="utf-8"))]


def test_what_follows_a_fit_loads_no_torch():
    used = "import gmnbio as gb, gmnbio.report._content; gb.tl.ends, gb.tl.trends, gb.tl.compare"
    subprocess.run(
        [sys.executable, "-c", f"{used}; import sys; assert 'torch' not in sys.modules"], check=True
    )
