"""The base class of everything that a user can configure, its field types, and the spellings that they accept."""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
    field_validator,
    model_validator,
)

from simfl.errors import InputError, unknown_name
from simfl.usercode import OBJECT_PREFIX, split_reference

T = TypeVar("T")


@dataclass(frozen=True)
class Schedule:
    """A setting that follows the version, such as `lr: {0: 0.1, 20: 0.01}`. Each value holds up to the next."""

    versions: tuple[int, ...]
    values: tuple[Any, ...]

    def at(self, version: int) -> Any:
        return self.values[bisect_right(self.versions, version) - 1]


def _parse_schedule(written: Any, check: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(written, dict):
        return check(written)
    if not all(str(key).isdecimal() for key in written) or 0 not in map(int, written):
        raise InputError("a schedule maps versions, from 0, to values, like {0: 5, 20: 1}.")
    steps = sorted((int(version), check(value)) for version, value in written.items())
    return Schedule(versions=tuple(version for version, _ in steps), values=tuple(value for _, value in steps))


def _format_schedule(value: Any, write: SerializerFunctionWrapHandler) -> Any:
    return dict(zip(value.versions, value.values, strict=True)) if isinstance(value, Schedule) else write(value)


class _OrSchedule:
    @staticmethod
    def __get_pydantic_json_schema__(core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        value = handler(core)
        schedule = {"type": "object", "patternProperties": {"^[0-9]+$": value}, "additionalProperties": False}
        return {"anyOf": [value, schedule]}


Scheduled = Annotated[T, WrapValidator(_parse_schedule), WrapSerializer(_format_schedule), _OrSchedule]
"""Read such a field only from the copy that `Settings.at_version` returns, in which it is a plain value."""


NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,3})?"
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def plain_key(written: object) -> str:
    return re.sub(r"[\s-]+", "_", str(written).strip().lower())


def plain_name(written: str) -> str:
    return re.sub(r"[\s_]+", "-", written.strip().lower())


def find_key(written: Any, keys: Iterable[Any]) -> Any:
    """The key that is meant, or `written` itself if there is none."""
    keys = list(keys)
    return written if written in keys else next((key for key in keys if plain_key(key) == plain_key(written)), written)


def with_keys(given: Mapping[Any, Any], keys: Iterable[str]) -> dict[Any, Any]:
    """The mapping, with those of its keys respelt that mean one of `keys`."""
    keys, found = list(keys), {}
    for written, value in given.items():
        if (key := find_key(written, keys)) in found:
            raise InputError(f"duplicate key {key!r}: it is given again as {written!r}.")
        found[key] = value
    return found


def with_point(number: str) -> str:
    """The number with a decimal point in place of its comma, unless that might mark thousands."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", number):
        whole, fraction = number.split(",")
        raise InputError(f"{number!r} could mean two things. Write {whole}{fraction} or {whole}.{fraction}.")
    return number.replace(",", ".")


def respelt(value: Any, is_share: bool = False) -> Any:
    """What text may stand for where text is not wanted, or not that text: a number, a switch, a word or nothing."""
    if isinstance(value, list):
        return [respelt(item) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str):
        return value
    text = plain_name(value).replace("\N{MINUS SIGN}", "-").strip("\"'\u201c\u201d\u2018\u2019")
    if (match := re.fullmatch(rf"({NUMBER})(-?%)?", text)) and (is_share or not match[2]):
        number = with_point(match[1])
        return int(number) if number.isdecimal() and not match[2] else float(number) / (100 if match[2] else 1)
    return None if text in ("none", "null") else _SWITCHES.get(text, text)


def has_repeats(values: Collection[Any]) -> bool:
    """Whether two of them mean the same."""
    return len({json.dumps(respelt(value), sort_keys=True, default=str) for value in values}) < len(values)


HUB_PREFIX = "hf:"
# Elsewhere, 20% could mean several things.
_SHARES = {"target", "test_share", "validation_share", "jitter", "label_smoothing"}


class SettingError(InputError):
    """A fault in one key of the mapping that is being validated."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def unknown_key(kind: str, key: str, value: Any, valid: Iterable[str]) -> str:
    if value is None and str(key)[:1].isdecimal():
        return "inside braces a comma ends the value. Write a decimal point, like 0.5."
    return unknown_name(kind, key, valid) + (" Put a space after the colon." if ":" in str(key) else "")


class Settings(BaseModel):
    """Typed, immutable settings that refuse a key they do not know."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False, serialize_by_alias=True, defer_build=True)

    shorthand: ClassVar[str | None] = None
    """The key that a bare value stands for: `link: wifi` is `link: {preset: wifi}`."""

    @classmethod
    def key_of_bare(cls, value: Any) -> str | None:
        return cls.shorthand

    @classmethod
    def valid_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if cls.shorthand and not isinstance(given, dict | cls):
            return {cls.key_of_bare(given): given}
        if isinstance(given, dict):
            given = with_keys(given, cls.valid_keys())
            if cls.model_config.get("extra") != "allow":
                for key in given:
                    if key not in cls.valid_keys():
                        raise SettingError(key, unknown_key("key", key, given[key], cls.valid_keys()))
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_typed(cls, value: Any, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        """Only what is refused as it stands is read in another way, such as "0.5", 70%, Yes or Drop."""
        try:
            return check(value)
        except ValidationError:
            others = [respelt(value, info.field_name in _SHARES)]
            if isinstance(value, list):  # YAML has no tuples, and a document's keys are text.
                others.append(tuple(value))
            elif isinstance(value, dict) and all(str(key).isdecimal() for key in value):
                others.append({int(key): item for key, item in value.items()})
            for other in others:
                with suppress(ValidationError):
                    if other is not value:
                        return check(other)
            raise

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core)
        own = handler.resolve_ref_schema(schema)
        own.setdefault("additionalProperties", False)
        if cls.shorthand:
            own["type"] = ["object", "string", "number"]
        return schema

    def __hash__(self) -> int:
        # Pydantic's own hash refuses settings that are lists.
        return hash(tuple(value for value in vars(self).values() if isinstance(value, Hashable)))

    def at_version(self, version: int) -> Self:
        """These settings, with each schedule's value for that version."""
        values = {name: value.at(version) for name, value in vars(self).items() if isinstance(value, Schedule)}
        return self.model_copy(update=values) if values else self

    def _require_one_of(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            keys = (type(self).model_fields[name].alias or name for name in names)
            raise InputError(f"give exactly one of: {', '.join(keys)}.")


def _whole_number(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # Such as 1e4.


def _locate(written: Any, info: ValidationInfo) -> Path:
    if not isinstance(written, str | Path):
        raise InputError(f"{written!r} is not a path.")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        path = (folder / Path(written).expanduser()).resolve()
        # Windows writes backslashes, and macOS may store an accent apart from its letter.
        others = (unicodedata.normalize(form, str(written).replace("\\", "/")) for form in ("NFC", "NFD"))
        return next(
            (each for each in [path, *((folder / Path(o).expanduser()).resolve() for o in others)] if each.exists()),
            path,
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{str(written)[:200]!r} is not a path: {error}") from None


def _locate_file_or_folder(written: Any, info: ValidationInfo) -> Path:
    path = _locate(written, info)
    return path if path.is_dir() else _locate_file(written, info)


def _locate_file(written: Any, info: ValidationInfo) -> Path:
    path = _locate(written, info)
    if not path.is_file():
        raise InputError(f"there is no file {path}. Paths are relative to the file that names them.")
    return path


def _locate_weights(name: str, info: ValidationInfo) -> str:
    return str(_locate_file(name, info)) if name.endswith(".safetensors") or Path(name).is_absolute() else name


def _locate_code(name: str, info: ValidationInfo) -> str:
    if name.startswith(HUB_PREFIX) and (written := name.removeprefix(HUB_PREFIX).strip()):
        folder = _locate(written, info)
        if not folder.is_dir() and written.startswith((".", "/", "~")):
            raise InputError(f"there is no folder {folder}. Paths are relative to the file that names them.")
        return f"{HUB_PREFIX}{folder if folder.is_dir() else written}"
    if reference := split_reference(name):
        return f"{_locate_file(reference[0], info)}:{reference[1]}"
    if name.endswith(".py"):
        raise InputError(f"say what to take from the file, like '{name}:make'.")
    return name if name.startswith(OBJECT_PREFIX) else name.lower() if ":" in name else plain_name(name)


def _locate_profile(name: str, info: ValidationInfo) -> str:
    return str(_locate_file(name, info)) if name.lower().endswith((".yaml", ".yml")) else plain_name(name)


Natural = Annotated[int, Field(ge=0), BeforeValidator(_whole_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole_number)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Folder = Annotated[Path, BeforeValidator(_locate)]
FileOrFolder = Annotated[Path, BeforeValidator(_locate_file_or_folder)]
Name = Annotated[str, AfterValidator(plain_name)]
InputFile = Annotated[Path, BeforeValidator(_locate_file)]
NameOrProfile = Annotated[str, Field(min_length=1), AfterValidator(_locate_profile)]
"""A shipped name, or a YAML file with its path made absolute."""
WeightsOrHubName = Annotated[str, AfterValidator(_locate_weights)]
NameOrCode = Annotated[str, AfterValidator(_locate_code)]
"""A built-in name, or `file.py:name` or `hf:folder` with the path made absolute."""
