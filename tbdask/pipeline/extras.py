"""Packages that only some features need."""

import importlib

from tbdask.errors import UsageError


def require_extra(what: str, *modules: str) -> None:
    """UsageError unless these modules of the extra `deep` can be imported. `what` begins its message."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:  # a torch and a torchvision that do not match raise all kinds
            raise UsageError(
                f"{what} needs the package {module}, which cannot be imported ({error}). "
                "In tbdask's folder, run: pip install '.[deep]'"
            ) from None
