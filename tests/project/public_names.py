"""Lists what some modules make public, and checks such a list against the modules that can be imported here.

python public_names.py list MODULE...    prints the list
python public_names.py check LIST        prints each name that no longer works as listed
"""

import ast
import importlib
import inspect
import sys
from pathlib import Path


def parameters(value):
    """Each as `name`, `name=` if it has a default, or `*name` or `**name`."""
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    found = inspect.signature(value).parameters.values()
    return [stars.get(one.kind, "") + one.name + ("" if one.default is one.empty else "=") for one in found]


def line(name, value):
    if inspect.isfunction(value) or inspect.ismethod(value) or inspect.isclass(value):
        try:
            return f"{name}({', '.join(parameters(value))})"
        except ValueError:  # A class that takes whatever its built-in base does.
            pass
    return name


def listed(module_name):
    module = importlib.import_module(module_name)
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    defined = {node.name for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for name, value in vars(module).items():
        if name not in defined or name.startswith("_") or inspect.ismodule(value):
            continue
        if inspect.isfunction(value) and value.__module__ != module_name:
            continue
        yield line(f"{module_name}.{name}", value)
        if inspect.isclass(value) and value.__module__ == module_name:
            for member in [member for member in vars(value) if not member.startswith("_")]:
                yield line(f"{module_name}.{name}.{member}", getattr(value, member))


def still_works(entry):
    name, bracket, rest = entry.partition("(")
    module, *path = name.split(".")
    value = importlib.import_module(module)
    for step in path:
        if not hasattr(value, step):
            return False
        value = getattr(value, step)
    if not bracket or rest.startswith("*args"):
        return True
    old, new = [word for word in rest[:-1].split(", ") if word], parameters(value)
    kept = len(new) >= len(old) and all(now in (was, was + "=") for was, now in zip(old, new))
    return kept and all(added.endswith("=") or added.startswith("*") for added in new[len(old) :])


if __name__ == "__main__":
    if sys.argv[1] == "list":
        found = [entry for name in sys.argv[2:] for entry in listed(name)]
    else:
        found = [entry for entry in Path(sys.argv[2]).read_text("utf-8").splitlines() if not still_works(entry)]
    sys.stdout.writelines(entry + "\n" for entry in found)
