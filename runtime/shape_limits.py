"""The shapes that an artifact's options allow, beyond the fixed sizes that its inputs declare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from atc_det.runtime.errors import AtcError, Code

# An axis's lowest and highest size. None sets no upper end.
Range: TypeAlias = tuple[int, int | None]
Shapes: TypeAlias = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class ShapeLimits:
    """`ranges` has one for each axis of the inputs that it names. If there are `profiles`, feeds must match one."""

    ranges: dict[str, tuple[Range, ...]] = field(default_factory=dict)
    profiles: tuple[dict[str, tuple[int, ...]], ...] = ()

    def allows(self, shapes: Shapes) -> bool:
        return self._violation(shapes) is None

    def enforce(self, shapes: Shapes) -> None:
        if violation := self._violation(shapes):
            raise AtcError(Code.BAD_FEED, violation, "Feed such shapes, or compile the model for others.")

    def _violation(self, shapes: Shapes) -> str | None:
        for name, axes in self.ranges.items():
            if name in shapes and not is_within(shapes[name], axes):
                allowed = spell_ranges(axes)
                return f"The feed {name!r} has the shape {list(shapes[name])}, but the artifact allows {allowed}"
        fed = {name: tuple(shapes[name]) for profile in self.profiles[:1] for name in profile if name in shapes}
        if self.profiles and not any(fed.items() <= profile.items() for profile in self.profiles):
            allowed = " or ".join(map(spell_profile, self.profiles))
            return f"The feeds have the shapes {spell_profile(fed)}, but the artifact allows only {allowed}"
        return None


def is_within(shape: Sequence[int], axes: Sequence[Range]) -> bool:
    pairs = zip(shape, axes, strict=False)
    return len(shape) == len(axes) and all(
        low <= size and (high is None or size <= high) for size, (low, high) in pairs
    )


def spell_ranges(axes: Sequence[Range]) -> str:
    """As `--input_shape` does."""
    words = (
        str(low) if low == high else "-1" if (low, high) == (0, None) else f"{low}~{high or -1}" for low, high in axes
    )
    return f"[{', '.join(words)}]"


def spell_profile(profile: Shapes) -> str:
    return "; ".join(f"{name}: {list(shape)}" for name, shape in profile.items())
