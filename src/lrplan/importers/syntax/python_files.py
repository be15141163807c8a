"""The settings in a Python config of MMEngine's kind, worked out from its syntax tree.

Literals, names, arithmetic, `dict(...)`, `.update(...)` and inheritance from `_base_` are followed.
Whatever any other statement may have changed is unresolved, and refused if the schedule needs it.
"""

from __future__ import annotations

import ast
import math
import operator
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lrplan.core.errors import ScheduleError, quoted
from lrplan.importers.config import Unresolved
from lrplan.importers.facts import Facts
from lrplan.importers.syntax import documents

MISSING_BASES = "_missing_bases_"
"""The setting that lists the bases which were not found."""
MAX_FILES = 100
MAX_VALUES = 1_000_000

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"int": int, "round": round, "min": min, "max": max}
_NOT_FOLLOWED = (LookupError, TypeError, ValueError, ArithmeticError)


def settings(path: Path, facts: Facts) -> dict[str, Any]:
    reader = _Files(facts)
    found = reader.read(path)
    if not reader.missing and not found.keys() & {"optim_wrapper", "param_scheduler"}:
        return {}  # any other Python is a program, whose variables could mean anything
    return {**found, MISSING_BASES: reader.missing}


class _Files:
    """A config and its bases."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.files, self.values = facts, 0, 0
        self.missing: list[str] = []

    def read(self, path: Path) -> dict[str, Any]:
        self.files += 1
        if self.files > MAX_FILES:
            raise documents.Unreadable(f"it inherits from itself, or from over {MAX_FILES} files.")
        module = _Module(self, path.parent)
        for statement in _tree(path).body:
            module.follow(statement)
        # Names may share a value, and each use counts toward the limit.
        return _merged(self.copied(module.base), self.copied(module.names))

    def base(self, folder: Path, name: Any) -> dict[str, Any]:
        path = folder / str(name)
        if path.suffix != ".py" or not os.path.isfile(path):
            self.missing.append(str(name))
            return {}
        self.facts.included.append(path)
        return self.read(path)

    def copied(self, value: Any) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise documents.Unreadable(f"a Python config may hold {MAX_VALUES:,} values.")
        if isinstance(value, dict):
            return {name: self.copied(item) for name, item in value.items()}
        return list(map(self.copied, value)) if isinstance(value, list) else value


class _Module:
    """One file's names, statement by statement."""

    def __init__(self, files: _Files, folder: Path) -> None:
        self.files, self.folder = files, folder
        self.base: dict[str, Any] = {}
        self.names: dict[str, Any] = {}

    def follow(self, statement: ast.stmt) -> None:
        try:
            self._follow(statement)
        except documents.Unreadable:
            raise
        except _NOT_FOLLOWED:
            for name in self._touched_by(statement):
                self.names[name] = _unresolved(statement)

    def _follow(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(id="_base_")], value=value):
                names = self.value(value)
                for name in names if isinstance(names, list) else [names]:
                    self.base.update(self.files.base(self.folder, name))
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    holder, key = self.place(target)
                    holder[key] = self.value(value)
            case ast.Expr(ast.Call(ast.Attribute(value=target, attr="update" | "merge")) as call):
                changes = self.files.copied(self.mapping(call))
                _update(self.worked_out(target), changes)
            case ast.With(items=[ast.withitem(ast.Call(ast.Name(id="read_base")))], body=imports):
                for each in imports:
                    self.inherit(each)
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                # An imported class stands for its name, as in `type=LinearLR`.
                self.names.update({alias.asname or alias.name: alias.name for alias in names})
            case ast.FunctionDef() | ast.ClassDef():
                pass
            case _:
                raise ValueError

    def inherit(self, statement: ast.stmt) -> None:
        if not isinstance(statement, ast.ImportFrom):
            raise ValueError
        parts = [".."] * (statement.level - 1) + (statement.module or "").split(".")
        found = self.files.base(self.folder, "/".join(parts) + ".py")
        for alias in statement.names:
            if alias.name == "*":
                self.names.update(found)
            else:
                value = found.get(alias.name, _unresolved(statement))
                self.names[alias.asname or alias.name] = value

    def place(self, node: ast.expr) -> tuple[Any, Any]:
        """The dict or list that holds what `node` names, and its key there."""
        match node:
            case ast.Name(id=name):
                return self.names, name
            case ast.Attribute(value=holder, attr=name):
                return self.worked_out(holder), name
            case ast.Subscript(value=holder, slice=key):
                return self.worked_out(holder), self.worked_out(key)
        raise ValueError

    def value(self, node: ast.expr) -> Any:
        try:
            return self.worked_out(node)
        except documents.Unreadable:
            raise
        except _NOT_FOLLOWED:
            return _unresolved(node)

    def worked_out(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id="_base_"):
                return self.base
            case ast.Name() | ast.Attribute() | ast.Subscript():
                holder, key = self.place(node)
                if not isinstance(holder, dict | list):
                    raise TypeError
                return holder[key]
            case ast.Set(elts=[ast.Set(elts=[inherited])]):  # {{_base_.name}}
                return self.files.copied(self.worked_out(inherited))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return list(map(self.value, items))
            case ast.Dict(keys=keys, values=values) if None not in keys:
                names = [self.worked_out(key) for key in keys if key]
                return dict(zip(names, map(self.value, values), strict=True))
            case ast.Call(func=ast.Name(id="dict")):
                return self.mapping(node)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return _FUNCTIONS[name](*map(self.number, arguments))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.number(operand)
            case ast.BinOp(left=left, op=sign, right=right):
                return _OPERATORS[type(sign)](self.number(left), self.number(right))
        raise ValueError

    def number(self, node: ast.expr) -> float:
        number = self.worked_out(node)
        if not isinstance(number, int | float) or not abs(number) < 1e30:
            raise TypeError
        return number

    def mapping(self, call: ast.Call) -> dict[str, Any]:
        """The arguments of `dict(...)` or `.update(...)`."""
        found: dict[str, Any] = {}
        for argument in call.args:
            found |= self.worked_out(argument)
        for keyword in call.keywords:
            if keyword.arg is None:
                found |= self.worked_out(keyword.value)
            else:
                found[keyword.arg] = self.value(keyword.value)
        return found

    def _touched_by(self, statement: ast.stmt) -> set[str]:
        """The names that a statement may set, and the dicts and lists that it may change."""
        touched = set()
        for node in ast.walk(statement):
            match node:
                case ast.Attribute(value=ast.Name(id="_base_"), attr=name):
                    touched.add(name)
                case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                    touched.add(name)
                case ast.Name(id=name) if isinstance(self.names.get(name), dict | list):
                    touched.add(name)
        return touched


def _tree(path: Path) -> ast.Module:
    text = documents.read_text(path)
    documents.check_size(len(text), documents.MAX_TEXT, "a Python config")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about its escape sequences
            return ast.parse(text)
    except (SyntaxError, ValueError, MemoryError) as error:
        raise documents.Unreadable(f"{quoted(path.name)} is not valid Python: {error}.") from None


def _unresolved(node: ast.stmt | ast.expr) -> Unresolved:
    return Unresolved(
        ScheduleError(
            f"the schedule depends on line {node.lineno}, which only running it or a missing base "
            "would settle. Give the config that MMEngine saved in its work_dir."
        )
    )


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Dicts are merged, unless one says `_delete_`. Anything else replaces the base's."""
    merged = dict(base)
    for name, value in own.items():
        inherits = isinstance(value, dict) and not value.get("_delete_")
        if inherits and isinstance(base.get(name), dict):
            merged[name] = _merged(base[name], value)
        elif not (inherits and isinstance(base.get(name), Unresolved)):
            merged[name] = value
    return merged


def _update(target: Any, changes: dict[str, Any]) -> None:
    if not isinstance(target, dict):
        raise TypeError
    if changes.pop("_delete_", False):
        target.clear()
    target.update(_merged(target, changes))
