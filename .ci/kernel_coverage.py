"""List the lines of kernels that the uncompiled tests missed, and fail if they missed a kernel."""

import ast
import sys
from pathlib import Path

import coverage

DECORATORS = ("kernel", "entry_point", "subroutine", "shared_kernel")


def main() -> None:
    """Read `.coverage` in the checkout."""
    measured, unreached = coverage.Coverage(), []
    measured.load()
    for path in sorted(Path("src").rglob("*.py")):
        _, statements, _, missing, _ = measured.analysis2(str(path))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [ast.unparse(each) for each in getattr(node, "decorator_list", [])]
            if any(name.startswith(DECORATORS) for name in names):
                body = set(statements) & set(range(node.body[0].lineno, node.end_lineno + 1))
                if missed := sorted(body & set(missing)):
                    print(f"{path}: {node.name} misses lines {missed}")
                unreached += [node.name] * (len(missed) == len(body))
    if unreached:
        sys.exit(f"No test marked `kernels` reaches {', '.join(unreached)}; add a small case.")


if __name__ == "__main__":
    main()
