"""The compile options, declared once for the command line, the Python keywords and the manifest."""

import difflib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from atc_det.runtime.errors import AtcError, Code

_OTHER_FRAMEWORKS = {0: "Caffe", 1: "MindSpore", 3: "TensorFlow"}
_ONNX = 5
_VALID_PAIRS = (
    "Use --deterministic=1 with --deterministic_level=1 or 2, or --deterministic=0 with --deterministic_level=0."
)


def _as_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isascii() and value.strip().isdigit() else value


def _as_path(value: Any) -> Any:
    if isinstance(value, str | os.PathLike) and (not os.fspath(value) or "\0" in str(value)):
        raise ValueError("Give a path.")
    return value


Number = BeforeValidator(_as_number)
UserPath = Annotated[Path, BeforeValidator(_as_path)]


class Options(BaseModel):
    """Fields with `exclude` do not shape the artifact, and stay out of its manifest."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    model: UserPath = Field(exclude=True, description="The ONNX file to compile.")
    output: UserPath | None = Field(
        None,
        exclude=True,
        description="Where to write. Gets .om unless it has it. Default: the model's stem, in the current folder.",
    )
    framework: Annotated[int, Number] = Field(_ONNX, description="5, for ONNX, which is the default.")
    deterministic: Annotated[Literal[0, 1], Number] = Field(0, description="1 turns deterministic computing on.")
    deterministic_level: Annotated[Literal[0, 1, 2] | None, Number] = Field(
        None,
        description="With --deterministic=1: 1 for equal bytes on every run and thread count; "
        "2 for equal bytes in any row, batch and processor too.",
    )
    seed: Annotated[int, Field(ge=0, lt=2**64)] | None = Field(
        None, description="The seed of random operators, for runs that name none."
    )
    log: Literal["debug", "info", "warning", "error", "null"] = Field(
        "warning", exclude=True, description="What to log: debug, info, warning (the default), error or null."
    )
    dump_graph: UserPath | None = Field(
        None, exclude=True, description="A folder that gets the ONNX graph after each pass."
    )

    @field_validator("framework", mode="before")
    @classmethod
    def _is_onnx(cls, value: Any) -> Any:
        number = _as_number(value)
        if number != _ONNX:
            name = _OTHER_FRAMEWORKS.get(number) if isinstance(number, int) else None
            problem = f"means {name}, which atc-det cannot read" if name else "names no framework"
            raise AtcError(
                Code.BAD_FRAMEWORK, f"--framework={value!r} {problem}. Export the model to ONNX and use --framework=5."
            )
        return number

    @model_validator(mode="after")
    def _is_valid_pair(self) -> Self:
        if self.deterministic_level is not None and bool(self.deterministic) != bool(self.deterministic_level):
            given = f"--deterministic={self.deterministic}" if "deterministic" in self.model_fields_set else None
            raise AtcError(
                Code.BAD_OPTION,
                f"--deterministic_level={self.deterministic_level} does not go with {given or 'no --deterministic'}. "
                + _VALID_PAIRS,
            )
        return self

    @property
    def level(self) -> int:
        return self.deterministic_level or int(self.deterministic)

    @property
    def artifact_path(self) -> Path:
        path = self.output or Path(self.model.stem)
        if path.name in ("", ".."):
            path /= self.model.stem
        return path if path.suffix == ".om" else Path(f"{path}.om")

    @property
    def dump_folder(self) -> Path | None:
        return self.dump_graph or (Path() if os.environ.get("DUMP_GE_GRAPH") else None)

    @property
    def notices(self) -> list[str]:
        if self.deterministic and self.deterministic_level is None:
            return ["--deterministic=1 has no --deterministic_level, so it compiles at level 1."]
        return []

    def recorded(self) -> dict[str, Any]:
        """What the manifest keeps. Two spellings of one level give one file."""
        return self.model_dump(mode="json") | {"deterministic_level": self.level}


def parse_options(given: Mapping[str, Any]) -> Options:
    """None stands for an option that was not given."""
    try:
        return Options(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "missing":
            raise AtcError(Code.MISSING_OPTION, f"--{name} is missing. Add --{name}=FILE.") from None
        if fault["type"] == "extra_forbidden":
            raise unknown_option(name, Options.model_fields) from None
        advice = fault["msg"].removeprefix("Value error, ").replace("Input should be", "It must be").rstrip(".")
        raise AtcError(Code.BAD_OPTION, f"--{name} cannot be {given[name]!r}. {advice}.") from None


def unknown_option(name: str, known: Iterable[str]) -> AtcError:
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    advice = f"Did you mean --{nearest[0]}?" if nearest else "Run with --help for the options."
    return AtcError(Code.BAD_OPTION, f"There is no option {f'--{name}'!r}. {advice}")
