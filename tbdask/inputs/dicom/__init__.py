"""DICOM files, from a heap of them to one series a study. Nothing that identifies a patient leaves this package."""

import sys

# gdcm, which pydicom imports, takes a user's folder named `dl` for Python 2's module of that name, and crashes.
if "pydicom" not in sys.modules:  # nibabel may have tried it, and left the parts that loaded
    for _name in [name for name in sys.modules if name.startswith("pydicom.")]:
        del sys.modules[_name]
_users_own = sys.modules.pop("dl", None)
sys.modules["dl"] = None  # type: ignore[assignment]
try:
    import pydicom  # noqa: F401
finally:
    del sys.modules["dl"]
    if _users_own:
        sys.modules["dl"] = _users_own
