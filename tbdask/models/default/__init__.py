"""The default model: a few measurements, clinical columns and texture scores, weighed by their evidence."""

from tbdask.models.default.model import DefaultModel
from tbdask.models.default.profiles import Profile, profiles_by_scan
from tbdask.models.default.tasks import Topic

__all__ = ["DefaultModel", "Profile", "Topic", "profiles_by_scan"]
