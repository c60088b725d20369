"""Typeset formulas as MathML, which browsers draw with no script or download."""

from markupsafe import Markup

from runner.formula.parse import parse, parse_equation
from runner.formula.tree import Node

# Each operator's sign, and how tightly it binds.
_INFIX = {
    "logical_or": ("or", 1),
    "logical_and": ("and", 2),
    "less": ("<", 4),
    "less_equal": ("≤", 4),
    "greater": (">", 4),
    "greater_equal": ("≥", 4),
    "equal": ("=", 4),
    "not_equal": ("≠", 4),
    "add": ("+", 5),
    "subtract": ("−", 5),
    "multiply": ("·", 6),
    "mod": ("mod", 6),
}
_PREFIX = {"logical_not": ("not", 3), "negative": ("−", 6)}
_ATOM = 9
# MathML does not wrap, so a longer formula is shown as it was typed.
_LONGEST = 400


def _tag(name: str, *content: str) -> Markup:
    return Markup(f"<{name}>") + Markup().join(content) + Markup(f"</{name}>")


def _bracketed(*content: str) -> Markup:
    return _tag("mrow", _tag("mo", "("), *content, _tag("mo", ")"))


def _sign(sign: str) -> Markup:
    return _tag("mtext", f"\xa0{sign}\xa0") if sign.isalpha() else _tag("mo", sign)


def _typeset(node: Node, least: int = 0) -> Markup:
    """In brackets, if it binds less tightly than `least`."""
    first, last, binding = *(node.args[:1] + node.args[-1:] or (node, node)), _ATOM
    if node.op in _INFIX:
        sign, binding = _INFIX[node.op]
        markup = _tag("mrow", _typeset(first, binding), _sign(sign), _typeset(last, binding + 1))
    elif node.op in _PREFIX:
        sign, binding = _PREFIX[node.op]
        markup = _tag("mrow", _sign(sign), _typeset(first, binding))
    elif node.op == "divide":
        markup, binding = _tag("mfrac", _typeset(first), _typeset(last)), _ATOM - 1
    elif node.op == "power":
        markup, binding = _tag("msup", _typeset(first, _ATOM), _typeset(last)), _ATOM - 1
    elif node.op == "call":
        parts = [part for arg in node.args for part in (_tag("mo", ","), _typeset(arg))]
        markup = _tag("mrow", _tag("mi", node.value), _bracketed(*parts[1:]))
    elif node.op == "keyword":
        markup = _tag("mrow", _sign(node.value), _tag("mo", ":"), _typeset(first))
    elif node.op == "number":
        markup = _tag("mn", f"{node.value:.15g}")
    else:
        markup = _tag("mi", node.value) if node.op == "name" else _tag("mtext", f"“{node.value}”")
    return _bracketed(markup) if binding < least else markup


def _equation(left: Markup, right: Node) -> Markup:
    return Markup('<math displaystyle="true">{}<mo>=</mo>{}</math>').format(left, _typeset(right))


def equation(line: str) -> Markup:
    if len(line) > _LONGEST:
        return _tag("code", line)
    parsed = parse_equation(line)
    return _equation(_typeset(parsed.left), parsed.right)


def statistic(name: str, formula: str) -> Markup:
    if len(formula) > _LONGEST:
        return _tag("code", f"{name} = {formula}")
    return _equation(_tag("mi", name), parse(formula))
