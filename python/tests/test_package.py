"""The structure of the package."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import numpy as np

import fedmat
from fedmat import _native, _numpy


def _imported(node: ast.AST) -> set[str]:
    """The sibling modules that `node` imports when it runs, inside functions too."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    if isinstance(node, ast.ImportFrom) and node.level:
        return {node.module} if node.module else {alias.name for alias in node.names}
    return set().union(*map(_imported, ast.iter_child_nodes(node)))


def test_no_modules_import_each_other() -> None:
    sources = Path(fedmat.__file__).parent.glob("*.py")
    imports = {source.stem: _imported(ast.parse(source.read_text())) for source in sources}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_matrix") < order.index("_numpy") < order.index("_session")


def test_a_row_of_the_element_wise_table_is_numpys_function_of_that_name() -> None:
    values = np.array([1e-300, 1e-17, 0.3, 0.5, 1.0, 2.5, 8.0, 1000.0])
    names = [name for name in _native.unary_names() if getattr(np, name, None) in _numpy.UFUNCS]
    assert {"log1p", "expm1", "log10"} <= set(names)
    with fedmat.Session() as session, np.errstate(all="ignore"):
        for function in (getattr(np, name) for name in names):
            result = function(session.matrix(values))
            assert isinstance(result, fedmat.Matrix)
            np.testing.assert_allclose(result.to_numpy(), function(values), rtol=1e-15)


def test_the_wide_benchmark_has_a_job_for_every_operation_and_each_matches_numpy():
    script = Path(__file__).resolve().parents[2] / "benches/wide/wide.py"
    ran = subprocess.run([sys.executable, script, "--shapes", "307x5"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr + "".join(line for line in ran.stdout.splitlines(True) if "WRONG" in line)
