"""Text to tree, through Python's parser and an allow-list. Nothing is ever executed."""

import ast
import re
import unicodedata
from functools import lru_cache, reduce
from typing import NamedTuple, NoReturn

from runner.errors import InputError
from runner.formula.tree import Node, number, variable

MAX_LENGTH = 10_000
MAX_DEPTH = 200
# The left side of a, b = f(x) is a call of this.
SEVERAL = ""

_NAME = r"`[^`]+`|[^\W\d²³](?:[^\W²³]|\.(?=[^\W\d]))*"
# Never meant as a subtraction or a division.
_DATE = (
    r"[12]\d{3}(?:-[01]?\d-|/[01]?\d/)[0-3]?\d\b(?:[ T]\d\d:[\d:]+)?"
    r"|[0-3]?\d[-/][0-3]?\d[-/](?:19|20)\d\d\b"
)
_TOKEN = re.compile(
    rf"(?P<date>{_DATE})|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<text>\"[^\"]*\"|'[^']*'|“[^”]*”|‘[^’]*’)"
    rf"|(?P<name>{_NAME})|(?P<comment>#.*)|(?P<other>.)",
    re.DOTALL,
)
_SPELLINGS = dict(
    zip("^²³−–×·≤≥≠", ("**", "**2", "**3", "-", "-", "*", "*", "<=", ">=", "!="), strict=True)
)
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "mod",
    ast.USub: "negative",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_HINTS = {
    "=": "Write == to compare.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "[": "Use round brackets.",
    "{": "Use round brackets.",
    "~": "Write the model as an equation, such as y = a + b*x.",
    ",": "Decimals take a point, not a comma.",
}
_USUAL_HINT = "Write * for every product, and put `backticks` round a name with spaces or signs."


class Equation(NamedTuple):
    left: Node
    right: Node
    text: str


class _Parser:
    """Python sees each name, number and string as an x, so `lambda` and `µ` are plain names."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.text = text
        self.source = ""
        # For each character of the source, where it stood in the text.
        self.origin: list[int] = []
        self.leaves: dict[int, Node] = {}
        for token in _TOKEN.finditer(text, start, end):
            piece = self._translate(token)
            self.source += piece
            self.origin += [token.start()] * len(piece)
        self.origin.append(end)

    def _translate(self, token: re.Match[str]) -> str:
        word, kind = token.group(), token.lastgroup
        if kind == "comment" or word.isspace():
            return " " if self.source else ""
        if word in ("and", "or", "not"):
            return f" {word} " if self.source else f"{word} "
        if kind == "other":
            if word not in _SPELLINGS and word not in "+-*/%(),<>=!":
                self._fail(token.start(), f"'{word}' is not part of a formula.")
            return _SPELLINGS.get(word, word)
        if kind == "number":
            leaf = number(float(word))
        elif kind in ("text", "date"):
            leaf = Node("text", value=word if kind == "date" else word[1:-1])
        else:
            leaf = variable(re.sub(r"^(np|numpy|math)\.", "", word).strip("`"))
        self.leaves[len(self.source)] = leaf
        return "x "

    def _fail(self, position: int, problem: str) -> NoReturn:
        hint = _HINTS.get(self.text[position : position + 1], _USUAL_HINT)
        first = max(0, position - 60)
        excerpt = re.sub(r"\s", " ", self.text[first : position + 40])
        raise InputError(f"{problem} {hint}\n    {excerpt}\n    {' ' * (position - first)}^")

    def _fail_at(self, offset: int, problem: str) -> NoReturn:
        self._fail(self.origin[min(offset, len(self.source))], problem)

    def parse(self) -> Node:
        try:
            return self._convert(ast.parse(self.source, mode="eval").body, 0)
        except SyntaxError as error:
            if "too many nested" in error.msg:
                raise _too_deep() from None
            offset = error.offset - 1 if error.offset else len(self.source)
            if self.source.count("(") != self.source.count(")"):
                self._fail_at(offset, "The brackets do not match.")
            self._fail_at(offset, "The formula cannot be read here.")
        except (RecursionError, MemoryError):
            raise _too_deep() from None

    def _convert(self, node: ast.expr | ast.keyword, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise _too_deep()

        def inner(*parts: ast.expr | ast.keyword) -> tuple[Node, ...]:
            return tuple([self._convert(part, depth + 1) for part in parts])

        def joined(op: str, parts: list[Node]) -> Node:
            return reduce(lambda left, right: Node(op, (left, right)), parts)

        match node:
            case ast.Name():
                return self.leaves[node.col_offset]
            case ast.Constant(value=int(exponent)):  # from a superscript
                return number(exponent)
            case ast.UnaryOp(op=ast.UAdd()):
                return inner(node.operand)[0]
            case ast.UnaryOp():
                return Node(_OPERATORS[type(node.op)], inner(node.operand))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                # a + b + c + ... leans left as deep as it is long, but is not nested.
                links: list[ast.BinOp] = []
                while isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
                    links, node = [*links, node], node.left
                (total,) = inner(node)
                for link in reversed(links):
                    total = Node(_OPERATORS[type(link.op)], (total, *inner(link.right)))
                return total
            case ast.BoolOp():
                return joined(_OPERATORS[type(node.op)], list(inner(*node.values)))
            case ast.Compare():
                sides = inner(node.left, *node.comparators)
                tests = [
                    Node(_OPERATORS[type(op)], sides[place : place + 2])
                    for place, op in enumerate(node.ops)
                ]
                return joined("logical_and", tests)
            case ast.Call(func=ast.Name() as called) if self.leaves[called.col_offset].op == "name":
                name = self.leaves[called.col_offset].value
                return Node("call", inner(*node.args, *node.keywords), name)
            case ast.keyword(arg=str()):
                return Node("keyword", inner(node.value), self.leaves[node.col_offset].value)
            case ast.Tuple(elts=[first, *_]):
                comma = self.source.index(",", first.end_col_offset)
                self._fail_at(comma, "There is a comma outside a function call.")
            case _:
                self._fail_at(node.col_offset, "The formula cannot be read here.")


def _too_deep() -> InputError:
    return InputError(f"The formula nests more than {MAX_DEPTH} deep. Split it into several lines.")


def _checked(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula is longer than the limit of {MAX_LENGTH:,} characters.")
    return unicodedata.normalize("NFC", text.strip())


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    text = _checked(text)
    return _Parser(text, 0, len(text)).parse()


@lru_cache(maxsize=1024)
def parse_equation(text: str) -> Equation:
    text = _checked(text)
    for token in _TOKEN.finditer(text):
        at = token.start()
        if token.group() == "=" and not re.search(r"[<>=!]=", text[max(at - 1, 0) : at + 2]):
            right = _Parser(text, at + 1, len(text)).parse()
            if re.fullmatch(rf"\(?\s*(?:{_NAME})(?:\s*,\s*(?:{_NAME}))+\s*\)?\s*", text[:at]):
                names = tuple(variable(name.strip("`")) for name in re.findall(_NAME, text[:at]))
                return Equation(Node("call", names, SEVERAL), right, text)
            return Equation(_Parser(text, 0, at).parse(), right, text)
    raise InputError(f"'{text}' is not an equation. Write it like y = a + b*x.")
