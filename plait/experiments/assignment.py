"""Assigns users to variants. Each choice is a salted hash, so it is deterministic and needs no state."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from plait.experiments.interleaving import InterleavedHit, interleave_team_draft

Design = Literal["interleave", "ab"]
#: Indexes into `Experiment.pipelines`.
VARIANT_A, VARIANT_B = 0, 1


@dataclass(frozen=True)
class Experiment:
    """The definition of an experiment.

    Attributes:
        design: "interleave" merges both rankings; "ab" assigns each user to one variant.
        pipelines: The expressions of variants A and B.
        salt: The hash key, which makes the assignment independent of other experiments.
    """

    design: Design
    pipelines: tuple[str, str]
    salt: str = field(default_factory=lambda: secrets.token_hex(16), compare=False, repr=False)

    def pseudonymize_user(self, user: str) -> str:
        """Return the salted hash that the log stores instead of `user`."""
        return self._compute_hash("pseudonym", user).hex()

    def assign_variant(self, user: str) -> int | None:
        """Return the variant of `user` in an A/B test, or None if the design is interleaving."""
        return self._compute_hash("arm", user)[0] % 2 if self.design == "ab" else None

    def build_ranking(
        self, user: str, query: str, get_ranking: Callable[[int], Sequence[str]]
    ) -> list[InterleavedHit]:
        """Build the ranking that `user` is shown for `query`.

        Args:
            user: A persistent user ID.
            query: The query text.
            get_ranking: Returns a variant's document IDs. It is called only for the variants needed.

        Returns:
            The assigned variant's ranking, or both rankings interleaved.
        """
        if (variant := self.assign_variant(user)) is not None:
            return [InterleavedHit(id, variant) for id in get_ranking(variant)]
        coin_flips = (self._compute_hash("coin", user, query, round_index)[0] % 2 for round_index in count())
        return interleave_team_draft(get_ranking(VARIANT_A), get_ranking(VARIANT_B), coin_flips)

    def _compute_hash(self, *parts: object) -> bytes:
        # Changing `parts`, its labels included, would reassign the users of existing logs.
        return hashlib.blake2b(ascii(parts).encode(), key=self.salt.encode(), digest_size=16).digest()
