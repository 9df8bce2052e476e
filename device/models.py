"""Opens a model by its built-in name or its path."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import MissingExtraError, UsageError
from .graph.built_in import RECIPES, BuiltInModel
from .graph.model import Model

__all__ = ["BUILT_IN", "Model", "open_model"]

BUILT_IN = tuple(RECIPES)


def open_model(name_or_path: str, shapes: Mapping[str, tuple[int, ...]]) -> Model:
    """`shapes` holds what --shape gave. Raises UsageError for a bad name, file or shape."""
    if name_or_path in BUILT_IN:
        return BuiltInModel(name_or_path, shapes)
    path = Path(name_or_path)
    if not path.suffix and path.name == name_or_path and not path.exists():
        raise UsageError(f"{name_or_path!r} is neither a file nor a built-in model ({', '.join(BUILT_IN)})")
    try:
        from .graph.onnx_model import OnnxModel
    except ImportError as error:
        raise MissingExtraError(f"reading {name_or_path}", "onnx") from error
    return OnnxModel(path, shapes)
