"""The settings of a committee."""

from typing import Literal

from pydantic import Field, field_validator

from ... import options
from ...cases import field_name

BUILT_IN = {
    "compliance": "the law, regulation, contracts and policy, and what an auditor would ask to see.",
    "economics": "costs, benefits and risks in money, now and later, and what else the same resources could do.",
    "user_experience": "the people who live with the result: whether it is useful, clear and easy for all of them.",
    "ethics": "fairness, consent, privacy and harm, above all to those who have no say.",
}
PRESETS = {"balanced": (0.4, 0.6), "cautious": (0.8, 0.2), "creative": (0.2, 0.8)}


class Options(options.Options):
    members: dict[str, str] = Field(default=BUILT_IN, min_length=3, max_length=6)
    """Each member's viewpoint."""
    self_consistency: bool = False
    preset: Literal["balanced", "cautious", "creative"] = "balanced"
    alpha: float | None = Field(default=None, ge=0, le=1)
    beta: float | None = Field(default=None, ge=0, le=1)

    @field_validator("members", mode="before")
    @classmethod
    def _described(cls, members: object) -> object:
        """A built-in member needs only its name."""
        if not isinstance(members, list | dict):
            return members
        given = members if isinstance(members, dict) else dict.fromkeys(map(str, members))
        found = {field_name(str(name)): view or BUILT_IN.get(field_name(str(name))) for name, view in given.items()}
        if unknown := [name for name, view in found.items() if not view or name in ("judge", "member")]:
            built_in = ", ".join(BUILT_IN)
            raise ValueError(f"'{unknown[0]}' cannot be a member; write `NAME: its viewpoint`, or one of: {built_in}")
        return found

    @property
    def balance(self) -> tuple[float, float]:
        """Alpha and beta. Where one is set, the other makes up the rest."""
        if self.alpha is None:
            return PRESETS[self.preset] if self.beta is None else (1 - self.beta, self.beta)
        return self.alpha, 1 - self.alpha if self.beta is None else self.beta
