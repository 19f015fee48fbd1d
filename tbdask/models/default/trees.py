"""Named tuples and dictionaries of arrays, nested to any depth, as one flat mapping and back."""

from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from tbdask.models.learner import Arrays


def flattened(tree: Any) -> dict[str, NDArray[Any]]:
    if isinstance(tree, np.ndarray):
        return {"": tree}
    if not tree:
        return {"": np.empty(0)}
    branches = tree if isinstance(tree, dict) else tree._asdict()
    return {f"{name}/{path}": leaf for name, branch in branches.items() for path, leaf in flattened(branch).items()}


def rebuilt(kind: Any, arrays: Arrays) -> Any:
    """`kind` is the tree's type. Its keys are text, or whole numbers."""
    if "" in arrays:
        return {} if get_origin(kind) is dict else arrays[""]
    branches: dict[str, dict[str, NDArray[Any]]] = {}
    for path, leaf in arrays.items():
        name, _, rest = path.partition("/")
        branches.setdefault(name, {})[rest] = leaf
    if get_origin(kind) is dict:
        key, member = get_args(kind)
        return {key(name): rebuilt(member, branches[name]) for name in sorted(branches, key=key)}
    return kind(*(rebuilt(member, branches[name]) for name, member in get_type_hints(kind).items()))
