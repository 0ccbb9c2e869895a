"""The process that compares formulas with math-verify. `symbolic.py` starts it as a script.

It reads one JSON pair [answer, gold] a line, and writes 1 or 0. It is a process because SymPy can spend hours and
gigabytes inside one call that no thread can stop, and because math-verify's own limits need the main thread.
"""

import faulthandler
import json
import logging
import re
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig, normalize_latex
from math_verify import verify
from math_verify.grader import is_equation, should_treat_as_complex, take_first_relation
from sympy.parsing import sympy_parser

_CPU_SECONDS = 2  # of the processor, so that a busy machine gives the same verdicts
_MEMORY_BYTES = 2**30
_ARITHMETIC = re.compile(r"(?:Integer \(\d+ \)|Float \('[\d.]+(?:[eE][-+]?\d+)?' \)|Symbol \('\w+' \)|[-+*/ ])+")
# Not math-verify's `parse`, which falls back on a part of what it cannot read, and takes "5 m" or "2 t" for 5 or 2.
_NORMALIZATION = NormalizationConfig(basic_latex=True, malformed_operators=True, nits=True, boxed="none")
_sympy_eval = sympy_parser.eval_expr


def _eval_arithmetic(code: str, *namespaces: Any) -> Any:
    """SymPy hands any string that it is given to Python's `eval`, as the LaTeX parser's numerals. Let no more by."""
    if not _ARITHMETIC.fullmatch(code):
        raise ValueError("not arithmetic")
    return _sympy_eval(code, *namespaces)


@lru_cache(maxsize=4096)
def _parse(latex: str) -> Any:
    parsed = latex2sympy(
        normalize_latex(latex, _NORMALIZATION),
        is_real=not should_treat_as_complex(latex),
        normalization_config=None,
        conversion_config=ConversionConfig(lowercase_symbols=False),
    )
    if isinstance(parsed, sympy.Expr) and not parsed.is_Atom:  # to SymPy, 4.2 * 1000 is not the integer 4200
        return parsed.xreplace({number: sympy.Rational(str(number)) for number in parsed.atoms(sympy.Float)})
    return parsed


@lru_cache(maxsize=4096)
def _sample(latex: str) -> complex | None:
    """Its value where each variable has an arbitrary one, set by its name."""
    expression = _parse(latex)
    if not isinstance(expression, sympy.Expr) or expression.is_Matrix:
        return None
    point = {symbol: 1 + sum(map(ord, str(symbol))) / 317 for symbol in expression.free_symbols}
    try:
        return complex(expression.evalf(subs=point))
    except (TypeError, ValueError, OverflowError):
        return None


def _gives_a_value(equation: Any) -> bool:
    """As "x = 5", "f(2) = 5", "(x, y) = (2, 3)" and "2 + 3 = 5" do."""
    left = take_first_relation(equation).lhs
    return not left.free_symbols or not isinstance(left, sympy.Add | sympy.Mul | sympy.Pow)


def equal(answer_latex: str, gold_latex: str) -> bool:
    """math-verify's verdict, except where that would credit a part of an answer or a near miss."""
    answer, gold = _parse(answer_latex), _parse(gold_latex)
    for first, second in ((answer, gold), (gold, answer)):
        if is_equation(first) and not is_equation(second) and not _gives_a_value(first):
            return False  # "x + y = 0" is not 0
        is_ordered = isinstance(first, sympy.Tuple | sympy.Interval | sympy.MatrixBase)
        if is_ordered and isinstance(second, sympy.FiniteSet | sympy.Number):
            return False  # the roots 1, 2 are not the point (1, 2)
    said, wanted = _sample(answer_latex), _sample(gold_latex)
    if said is not None and wanted is not None and abs(said - wanted) > 1e-5 * abs(wanted) + 1e-30:
        return False  # math-verify rounds to six decimals, which makes all small numbers equal
    return bool(verify(gold, answer, timeout_seconds=None))


def _set_alarm(seconds: int) -> None:
    """Have the system end this process once it has worked that long."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)
    else:  # Windows
        faulthandler.dump_traceback_later(5 * seconds, exit=True)


def main() -> None:
    logging.disable()
    equal("(x + 1)^2", "x^2 + 2x + 1")  # loads the modules that the first real pair would be charged for
    sympy_parser.eval_expr = _eval_arithmetic
    with suppress(ImportError, ValueError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    print("ready", flush=True)
    for line in sys.stdin:
        _set_alarm(_CPU_SECONDS)
        try:
            verdict = equal(*json.loads(line))
        except Exception:  # the parser raises plain `Exception` for what it cannot read
            verdict = False
        print(int(verdict), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
