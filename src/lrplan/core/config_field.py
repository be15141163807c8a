"""What lets a schedule be a field in a config."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(init=False, repr=False, eq=False)
class ConfigField:
    """To OmegaConf, which takes no other kind of class, this is a dataclass of its text form."""

    __slots__ = ()

    text: str

    def __init__(self, text: str) -> None:
        raise NotImplementedError

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return {"text": self.text}  # LightningCLI's parser reads a dataclass with vars()

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        as_text = core_schema.to_string_ser_schema(when_used="json")
        return core_schema.no_info_plain_validator_function(cls, serialization=as_text)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string", "examples": ["cosine(3e-4, warmup=1%, total=100k)"]}
