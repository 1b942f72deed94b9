"""Arithmetic and comparisons on columns. Expressions come from configs: they are walked, never executed."""

import ast
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from gmnbio.errors import InputError

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTION_NAMES = (
    "abs sqrt exp log log2 log10 sin cos tan arctan2 hypot radians degrees minimum maximum isfinite"
)
_FUNCTIONS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _FUNCTION_NAMES.split()}
# As in pandas, `a > 1 & b < 2` joins two comparisons.
_WORDS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "~": " not "}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|&&?|\|\|?|~""")


def evaluate(expression: str, column: Callable[[str], pd.Series], n_rows: int) -> np.ndarray:
    """The value of `expression` in each row; `column` looks up a name, which backticks may enclose."""
    quoted: dict[str, str] = {}

    def as_python(token: re.Match[str]) -> str:
        if not token[0].startswith("`"):
            return _WORDS.get(token[0], token[0])
        placeholder = f"_quoted_{len(quoted)}"
        quoted[placeholder] = token[0][1:-1]
        return placeholder

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Constant(str() as text):
                return text
            case ast.Constant(int() | float() as number):
                return np.float64(number)  # Python's own integers would let 9**9**9 run for hours.
            case ast.Name(name):
                return _values(column(quoted.get(name, name)))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.BoolOp(op, operands):
                return reduce(_OPERATORS[type(op)], map(value, operands))
            case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
                sides = [value(side) for side in (left, *others)]
                if len({np.asarray(side).dtype.kind in "OU" for side in sides}) > 1:
                    raise TypeError("it compares text with a number")
                tests = (_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
                return reduce(np.logical_and, tests)
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) == _FUNCTIONS[name].nin:
                    return _FUNCTIONS[name](*map(value, arguments))
        raise TypeError(f"{ast.unparse(node)} is not allowed")

    try:
        with np.errstate(all="ignore"):
            result = value(ast.parse(_TOKEN.sub(as_python, str(expression)).strip(), mode="eval").body)
    except (SyntaxError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"Cannot evaluate {expression!r} ({getattr(error, 'msg', error)}); use columns (odd names in "
            f"backticks), numbers, + - * / **, comparisons, and, or, not, {', '.join(_FUNCTIONS)}."
        ) from None
    return np.broadcast_to(result, n_rows).copy()


def _values(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy(object, na_value="")
