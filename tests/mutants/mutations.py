"""Generate the mutants: every one-token change that can be made to `scratch_impl`."""

import ast
import shutil
import tokenize
from typing import NamedTuple

from support import ROOT

import scratch_impl

PACKAGE = ROOT / scratch_impl.__name__
MUTANT_PACKAGE = "mutant_impl"
# Training with the built-in layers computes nothing in these files,
# so no verdict could cover them.
NOT_IN_TRAINING = ("__init__.py", "model.py", "native.py", "swapped.py")

SWAPS = [
    *[("+", "-"), ("*", "/"), ("+=", "-="), ("*=", "+="), ("==", "!="), (">", ">="), ("**", "*")],
    *[("and", "or"), ("True", "False"), ("maximum", "minimum"), ("exp", "expm1"), ("abs", "sign")],
    *[("sum", "mean"), ("max", "min"), ("argmax", "argmin"), ("log", "log1p"), ("sqrt", "square")],
    *[("tanh", "sin"), ("zeros", "ones"), ("ones_like", "zeros_like"), ("forward", "predict")],
    *[("z", "a"), ("z", "y"), ("d_u", "d_output"), ("weight", "bias"), ("l1", "l2"), ("c1", "c2")],
    *[("beta1", "beta2"), ("mean", "square"), ("variance", "unbiased"), ("gradient", "velocity")],
    *[("running_mean", "running_var"), ("normal_cdf", "normal_pdf"), ("reversed", "list")],
    *[("W", "b"), ("decay", "one_minus_decay"), ("add", "maximum"), ("step_size", "scaled_eps")],
    *[("&", "|"), ("&=", "|="), ("body", "shortcut"), ("row_axes", "normalised_axes")],
    *[("height", "width"), ("top", "bottom"), ("left", "right"), ("top", "left"), ("i", "j")],
    *[("size", "stride"), ("kernel", "stride"), ("size", "step"), ("start", "stop")],
    *[("rows", "positions"), ("lengths", "longest"), ("pack", "pad"), ("W", "U"), ("i", "f")],
    *[("g", "o"), ("r", "u"), ("h", "c"), ("h_before", "c_before"), ("d_h", "d_c"), ("d_p", "d_q")],
    *[("d_h_later", "d_c_later"), ("tanh_c", "c_before"), ("p_r", "p_u"), ("q_r", "q_u")],
    *[("q", "k"), ("k", "v"), ("d_q", "d_k"), ("attention", "d_attention")],
]
REPLACEMENTS = {"not": [""], "~": [""], "deepcopy": ["dict"], "copy": ["asarray"], "+=": ["="]}
REPLACEMENTS |= {"T": ["real"], "mT": ["real"]}  # an array's real part is the array, not transposed
for one, other in SWAPS:
    REPLACEMENTS.setdefault(one, []).append(other)
    REPLACEMENTS.setdefault(other, []).append(one)


class Mutant(NamedTuple):
    """The replacement of one token, at a position in a file of `scratch_impl`."""

    file: str
    line: int
    column: int
    old: str
    new: str
    in_function: bool

    def __str__(self):
        return f"{self.file}:{self.line}:{self.column} {self.old} -> {self.new or 'nothing'}"

    def source(self):
        """Return the text of the file with the token replaced."""
        lines = (PACKAGE / self.file).read_text("utf-8").splitlines(keepends=True)
        line = lines[self.line - 1]
        lines[self.line - 1] = line[: self.column] + self.new + line[self.column + len(self.old) :]
        return "".join(lines)

    def install(self, folder):
        """Write the changed package into the folder, and return the name of its trainer."""
        shutil.rmtree(folder / MUTANT_PACKAGE, ignore_errors=True)
        (folder / MUTANT_PACKAGE).mkdir()
        for file in PACKAGE.glob("*.py"):
            source = self.source() if file.name == self.file else file.read_text("utf-8")
            source = source.replace(PACKAGE.name, MUTANT_PACKAGE)
            (folder / MUTANT_PACKAGE / file.name).write_text(source, "utf-8")
        return f"{MUTANT_PACKAGE}.trainer.ScratchTrainer"


def all_mutants():
    """Return the changes to statements and expressions that leave valid Python."""
    mutants = []
    for file in sorted(PACKAGE.glob("*.py")):
        if file.name in NOT_IN_TRAINING:
            continue
        tree = ast.parse(file.read_text("utf-8"))
        with file.open("rb") as opened:
            for token in tokenize.tokenize(opened.readline):
                if _is_computed(token.start, tree):
                    mutants += [
                        Mutant(
                            file.name,
                            *token.start,
                            token.string,
                            new,
                            bool(_functions_at(token, tree)),
                        )
                        for new in _replacements(token, tree)
                    ]
    return list(filter(_compiles, mutants))


def _replacements(token, tree):
    """Return the tokens that may replace this one.

    A number gets a large change and a small one. A local variable is replaced only by another.
    """
    if token.type == tokenize.NUMBER:
        value = ast.literal_eval(token.string)
        if isinstance(value, float):
            return [repr(2 * value or 0.1), repr(value * 1.0001 or 1e-7)]
        return [str(value + 1), str(value - 1), repr(value + 1e-6)]
    found = REPLACEMENTS.get(token.string, [])
    local = set().union(*map(_variables, _functions_at(token, tree)))
    is_a_variable = token.string in local and token.line[token.start[1] - 1] != "."
    return [new for new in found if new in local] if is_a_variable else found


def _functions_at(token, tree):
    functions = (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.Lambda))
    return [function for function in functions if _contains(function, token.start)]


def _variables(function):
    nodes = list(ast.walk(function))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _is_computed(position, tree):
    """Return whether the position is outside any import, signature or annotation."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom | ast.arg) and _contains(node, position):
            return False
        if isinstance(node, ast.AnnAssign) and _contains(node.annotation, position):
            return False
        if isinstance(node, ast.FunctionDef) and node.lineno <= position[0] < node.body[0].lineno:
            return False
    return True


def _contains(node, position):
    return (node.lineno, node.col_offset) <= position < (node.end_lineno, node.end_col_offset)


def _compiles(mutant):
    try:
        compile(mutant.source(), mutant.file, "exec")
    except SyntaxError:
        return False
    return True
