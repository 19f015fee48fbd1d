"""Sentences about files, for the user."""

from collections.abc import Collection
from dataclasses import dataclass

from tbdask.errors import some


@dataclass(frozen=True)
class Notes:
    sentences: list[str]
    are_private: bool = False  # Beside DICOM that is not de-identified, any file may bear a patient's name.

    def shown(self, names: Collection[object]) -> str:
        return f"{len(names)} (names withheld)" if names and self.are_private else some(sorted(map(str, names)))

    def add(self, subject: str, names: Collection[str]) -> None:
        if names:
            self.sentences.append(f"{subject}: {self.shown(names)}.")
