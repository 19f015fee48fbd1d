"""DICOM files, from a heap of them to one series a study. Nothing that identifies a patient leaves this package."""

import sys

# gdcm, which pydicom imports, takes a user's folder named `dl` for Python 2's module of that name, and crashes.
_users_own = sys.modules.pop("dl", None)
sys.modules["dl"] = None  # type: ignore[assignment]
try:
    import pydicom  # noqa: F401
finally:
    del sys.modules["dl"]
    if _users_own:
        sys.modules["dl"] = _users_own
