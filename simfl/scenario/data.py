"""The `data` key."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from simfl.errors import InputError
from simfl.scenario.settings import Count, FileOrFolder, Folder, NameOrCode, Natural, SettingError, Settings

_MOST_ROWS = 10**9


def _one_complaint(expected: str) -> WrapValidator:
    """Pydantic would make one for each member of the union."""

    def checked(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise InputError(f"should be {expected}, not {repr(value)[:200]}.") from None

    return WrapValidator(checked)


Column = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Columns = Annotated[list[Column], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
Missing = Annotated[Literal["drop", "mean", "median"] | float, _one_complaint("drop, mean, median or a number")]
Label = Annotated[Column | Annotated[list[Column], Field(min_length=1)], _one_complaint("a column or a list of them")]
Spelling = Literal["exact", "loose"]


class Data(Settings):
    """The training and test sets: a `name`, `file.py:function`, or a `path`."""

    shorthand = "name"

    name: NameOrCode | None = None
    path: FileOrFolder | None = None
    cache: Folder | None = None
    test_path: FileOrFolder | None = None
    task: Literal["classification", "regression"] | None = None
    kind: Literal["series", "images"] | None = None
    channels: Literal["first", "last"] | None = None
    window: Count | None = Field(None, le=_MOST_ROWS)
    stride: Count | None = Field(None, le=_MOST_ROWS)
    horizon: Natural | None = Field(None, le=_MOST_ROWS)
    time: Column | None = None
    time_format: str | None = None
    max_gap: float | None = Field(None, gt=0)
    recording: Columns | None = None
    validation_share: float | None = Field(None, gt=0, lt=1)
    test_share: float | None = Field(None, gt=0, lt=1)
    classes: Count | None = None
    label: Label | None = None
    client: Column | None = None
    text: Column | None = None
    ignore: Columns | None = None
    categories: Columns | None = None
    missing: Missing | None = None
    spelling: Spelling | None = None
    image_size: Count | None = Field(None, le=4096)
    max_tokens: Count | None = Field(None, le=100_000)
    vocabulary: Count | None = None
    tokens: Literal["words", "characters", "numbers"] | None = None
    checksum: str | None = None

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.path, self.test_path) if path]

    @classmethod
    def key_of_bare(cls, value: Any) -> str:
        return "path" if is_like_a_path(value) and ".py:" not in str(value) else "name"

    @model_validator(mode="before")
    @classmethod
    def _code_is_a_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and ".py:" in str(given.get("path")) and "name" not in given:
            return {"name" if key == "path" else key: value for key, value in given.items()}
        return given

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("name", "path")
        if len({path.is_dir() for path in self.paths}) > 1:
            raise SettingError("test_path", "this must be a file if 'path' is one, and otherwise a folder.")
        if self.test_path and not self.path:
            raise SettingError("test_path", "this goes with a 'path'.")
        if self.classes and self.is_regression:
            raise SettingError("classes", "a regression has no classes. Leave this out, or 'task'.")
        if isinstance(self.label, list) and len(self.label) > 1 and not self.is_regression:
            raise SettingError("label", "classes come from one column. Several go with 'task: regression'.")
        if self.time_format is not None and "%y" not in self.time_format.lower():
            raise SettingError("time_format", "this needs a year to put rows in order, as in '%d.%m.%Y %H:%M'.")
        if self.channels and self.kind != "series":
            raise SettingError("channels", "this goes with 'kind: series'.")


def is_like_a_path(value: Any) -> bool:
    return isinstance(value, Path) or (isinstance(value, str) and any(mark in value for mark in "./\\"))
