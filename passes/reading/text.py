"""Escapes the bytes in a model's names and descriptions that are not UTF-8, which ONNX Runtime accepts."""

from functools import cache
from typing import Any

from google.protobuf.message import Message


def escape_invalid_text(message: Message) -> None:
    """Protocol buffers give such a string as bytes. Equal names stay equal, so the graph keeps its edges."""
    for name, is_text, is_repeated in _fields(message.DESCRIPTOR):
        if is_repeated:
            items = getattr(message, name)
            for index, item in enumerate(items):
                if not is_text:
                    escape_invalid_text(item)
                elif isinstance(item, bytes):
                    items[index] = _escaped(item)
        elif not is_text:
            if message.HasField(name):
                escape_invalid_text(getattr(message, name))
        elif isinstance(text := getattr(message, name), bytes):
            setattr(message, name, _escaped(text))


@cache
def _fields(descriptor: Any) -> list[tuple[str, bool, bool]]:
    """Only strings and messages, since reading a tensor's data would copy it."""
    fields = (field for field in descriptor.fields if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE))
    return [(field.name, field.type == field.TYPE_STRING, field.is_repeated) for field in fields]


def _escaped(text: bytes) -> str:
    return text.decode(errors="backslashreplace")
