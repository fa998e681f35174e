"""Checks that the installed packages have the versions that Sluice and TF-Agents pin."""

import importlib.metadata

from packaging.requirements import Requirement

from sluice_core import install_advice

from .finding import Finding


def examine() -> Finding:
    """Reports every requirement that is not met, with the command that meets them all."""
    try:
        # TF-Agents' pin of typing-extensions is the one that other packages most often break.
        unmet = unmet_requirements("tf-agents") | unmet_requirements("sluice-rl")
    except importlib.metadata.PackageNotFoundError as error:
        return Finding(
            "pins",
            "fault",
            f"{error.name} is not installed.",
            "Install Sluice again with pip or, in a checkout, remove .venv and run scripts/setup.",
        )
    if unmet:
        fix = install_advice.for_packages(*unmet)
        return Finding("pins", "fault", f"{', '.join(unmet.values())}.", fix)
    return Finding("pins", "ok", "Every dependency has a version that Sluice asks for.")


def unmet_requirements(distribution: str, extra: str = "") -> dict[str, str]:
    """Maps each unmet requirement of a distribution, or of one of its extras, to what is wrong.

    An entry may be `{"gymnasium==1.0": "gymnasium is 9.0"}`. Raises `PackageNotFoundError` if the
    distribution itself is not installed.
    """
    unmet = {}
    for text in importlib.metadata.requires(distribution) or ():
        requirement = Requirement(text)
        if not _applies(requirement, extra):
            continue
        pin = f"{requirement.name}{requirement.specifier}"
        try:
            version = importlib.metadata.version(requirement.name)
        except importlib.metadata.PackageNotFoundError:
            unmet[pin] = f"{requirement.name} is missing"
            continue
        if not requirement.specifier.contains(version, prereleases=True):
            unmet[pin] = f"{requirement.name} is {version}"
    return unmet


def _applies(requirement: Requirement, extra: str) -> bool:
    if requirement.marker is None:
        return not extra
    return requirement.marker.evaluate({"extra": extra})
