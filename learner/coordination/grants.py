"""Keeps account of grants: the steps that the learner allows each actor to take.

A grant is a total since the actor started. An allowance is the part of it that the actor has not
yet delivered. Actors are named by their writers' ids throughout.
"""

from collections.abc import Iterable, Mapping

from sluice_client.wire.state import Grant


class GrantLedger:
    """Holds each actor's limit: how many steps it may have taken since it started.

    A limit is a total and not an increment, so a grant that is published twice allows no more.

    Attributes:
        actor_numbers: The order in which the actors got their first grant, from 0. An actor seeds
            itself from its number, so a number is never changed or given to another.
    """

    def __init__(self) -> None:
        self.actor_numbers: dict[int, int] = {}
        self._limits: dict[int, int] = {}

    def allow(self, allowances: Mapping[int, int], delivered: Mapping[int, int]) -> bool:
        """Limits each of these actors to its delivered steps plus its allowance, and drops others.

        Returns:
            Whether that changed the limits.
        """
        limits = {actor: delivered[actor] + more for actor, more in allowances.items()}
        if limits == self._limits:
            return False
        for actor in limits:
            self.actor_numbers.setdefault(actor, len(self.actor_numbers))
        self._limits = limits
        return True

    def unused(self, actors: Iterable[int], delivered: Mapping[int, int]) -> dict[int, int]:
        """Returns the steps that each of these actors is allowed and has not yet delivered."""
        return {actor: max(self._limits.get(actor, 0) - delivered[actor], 0) for actor in actors}

    def grants(self) -> dict[int, Grant]:
        """Returns the limits as actors read them, with ranks spread evenly from 0 to 1."""
        actors = sorted(self._limits, key=lambda actor: self.actor_numbers[actor])
        last_place = max(len(actors) - 1, 1)
        return {
            actor: Grant(self.actor_numbers[actor], self._limits[actor], place / last_place)
            for place, actor in enumerate(actors)
        }


def divide_rollout(
    steps: int, envs: Mapping[int, int], actor_numbers: Mapping[int, int]
) -> dict[int, int]:
    """Divides `steps` exactly among the actors, in proportion to their numbers of environments.

    The actors are taken in the order of their numbers, with new ones last, so that the same actors
    get the remainder in every run.
    """
    actors = sorted(envs, key=lambda actor: actor_numbers.get(actor, len(actor_numbers)))
    all_envs = max(sum(envs.values()), 1)
    shares = {}
    envs_so_far = 0
    steps_so_far = 0
    for actor in actors:
        envs_so_far += envs[actor]
        shares[actor] = steps * envs_so_far // all_envs - steps_so_far
        steps_so_far += shares[actor]
    return shares
