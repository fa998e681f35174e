"""Checks the pins."""

import importlib.metadata
import shlex

from packaging.requirements import Requirement

from .finding import Finding


def unmet_requirements(distribution: str, extra: str = "") -> dict[str, str]:
    """What is installed in place of each requirement that is not met."""
    unmet = {}
    for wanted in map(Requirement, importlib.metadata.requires(distribution) or ()):
        if wanted.marker.evaluate({"extra": extra}) if wanted.marker else not extra:
            pin = f"{wanted.name}{wanted.specifier}"
            try:
                version = importlib.metadata.version(wanted.name)
            except importlib.metadata.PackageNotFoundError:
                unmet[pin] = f"{wanted.name} is missing"
                continue
            if not wanted.specifier.contains(version, prereleases=True):
                unmet[pin] = f"{wanted.name} is {version}"
    return unmet


def examine() -> Finding:
    try:
        # TF-Agents' pin of typing-extensions is the one that other packages most often break.
        unmet = unmet_requirements("tf-agents") | unmet_requirements("sluice-rl")
    except importlib.metadata.PackageNotFoundError as error:
        return Finding("pins", "fault", f"{error.name} is not installed.",
                       "Install Sluice with pip, or run scripts/setup.")  # fmt: skip
    if unmet:
        fix = f"pip install {shlex.join(unmet)}"
        return Finding("pins", "fault", f"{', '.join(unmet.values())}.", fix)
    return Finding("pins", "ok", "Every dependency has a version that Sluice asks for.")
