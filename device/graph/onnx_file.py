"""Reads an ONNX file, keeping its structure and small constants but not its weights."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from ...errors import UsageError
from ...records.digest import file_digest
from ...records.files import read_file
from ...records.limits import LimitError
from .tensor import item_bytes

# Shapes can depend on integer tables, such as position ids, but on few floats, such as Resize's scales.
_MAX_KNOWN_INTEGERS = 1 << 16
_MAX_KNOWN_OTHERS = 64
_INDEX_TYPES = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)
_MOST_AXES = 64
_MOST_ELEMENTS = 2**48
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    model: onnx.ModelProto  # tensors that are not worth_knowing have a type and a shape, and no data
    external_files: tuple[Path, ...]
    own_digest: str  # of the very bytes that were parsed

    def digest(self) -> str:
        """The file's own SHA-256, or with external weights the SHA-256 of all the files' digests."""
        try:
            digests = [self.own_digest, *map(_file_digest, self.external_files)]
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from error
        return hashlib.sha256("".join(digests).encode()).hexdigest() if self.external_files else digests[0]


def worth_knowing(element_type: int, size: int) -> bool:
    """Whether a constant is small enough that some shape might be computed from its values."""
    return size <= (_MAX_KNOWN_INTEGERS if element_type in _INDEX_TYPES else _MAX_KNOWN_OTHERS)


def dtype_name(element_type: int) -> str:
    return str(helper.tensor_dtype_to_np_dtype(element_type).name)


def read_onnx(path: Path) -> OnnxFile:
    model, digest = _parse_and_hash(path)
    for value in model.graph.input:
        check_shape(path, value.name, [axis.dim_value for axis in value.type.tensor_type.shape.dim])
    external_files = set()
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for tensor in (*model.graph.initializer, *(t for node in nodes for t in _tensors_within(node))):
        check_shape(path, tensor.name, tensor.dims)
        keep = worth_knowing(tensor.data_type, prod(tensor.dims))
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            external_files.add(_attach_external(path, tensor, read=keep))
        if not keep:
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    # Protobuf frees a message's memory only as a whole, so the weights go when this copy replaces it.
    skeleton = onnx.ModelProto.FromString(model.SerializeToString())
    return OnnxFile(path, skeleton, tuple(sorted(external_files)), digest)


def check_shape(path: Path | str, name: str, shape: Sequence[int]) -> None:
    if len(shape) > _MOST_AXES:
        raise LimitError(path, f"gives {name[:100]!r} over {_MOST_AXES} axes")
    if prod(max(abs(size), 1) for size in shape) > _MOST_ELEMENTS:
        raise LimitError(path, f"gives {name[:100]!r} over 2^48 elements")


def _parse_and_hash(path: Path) -> tuple[onnx.ModelProto, str]:
    """Each takes about a second a gigabyte, and hashing lets go of the GIL."""
    content = _read(path)
    with ThreadPoolExecutor(1) as hasher:
        hashed = hasher.submit(hashlib.sha256, content)
        return _parse(path, content), hashed.result().hexdigest()


def _read(path: Path) -> bytes:
    try:
        if path.is_file() and path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
            raise UsageError(f"{path} is not an ONNX model: those keep weights beyond 2 GiB in other files")
        is_special = path.exists() and not (path.is_file() or path.is_dir())
        content = read_file(path, onnx.checker.MAXIMUM_PROTOBUF) if is_special else path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the model {path}: {error.strerror}") from error
    if not content:
        raise UsageError(f"{path} is empty, not an ONNX model")
    _check_not_lfs_pointer(path, content)
    return content


def _parse(path: Path, content: bytes) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        if content.startswith(b"\x08"):  # the tag of ir_version, which comes first
            raise UsageError(f"{path} is truncated or damaged: download or export the model again") from error
        if content.startswith((b"PK\x03\x04", b"\x80")):
            raise UsageError(f"{path} looks like an archive or a checkpoint, not an ONNX model") from error
        raise UsageError(f"{path} is not an ONNX model") from error
    if not model.graph.output or (model.ir_version >= 3 and not model.opset_import):
        raise UsageError(f"{path} is not a complete ONNX model: it lacks a graph, outputs or an opset")
    return model


def _check_not_lfs_pointer(path: Path, start: bytes) -> None:
    if start.removeprefix(b"\xef\xbb\xbf").startswith(_LFS_POINTER):
        raise UsageError(f"{path} is a Git LFS pointer: run git lfs pull to fetch the real file")


def _tensors_within(node: onnx.NodeProto) -> Iterator[onnx.TensorProto]:
    for attribute in node.attribute:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from attribute.g.initializer
            for inner in attribute.g.node:
                yield from _tensors_within(inner)


def _attach_external(model: Path, tensor: onnx.TensorProto, *, read: bool) -> Path:
    """Checks that a tensor's bytes exist, and returns their file.

    onnx's own loader refuses symbolic links, which is how Hugging Face's cache holds every file.
    """
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(os.path.normpath(entries.get("location", "")))
    if location.is_absolute() or ".." in location.parts:
        raise UsageError(f"{model} keeps weights in {location}, and ONNX allows only the model's own folder")
    path = model.parent / location
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", 0))
        length = length or prod(tensor.dims) * item_bytes(dtype_name(tensor.data_type))
        if path.exists() and not path.is_file():
            raise UsageError(f"{model} keeps weights in {path}, which is not a file")
        with path.open("rb") as file:
            _check_not_lfs_pointer(path, file.read(64))
            if file.seek(0, os.SEEK_END) < offset + length:
                raise UsageError(f"{path}, which holds the weights of {model}, is truncated")
            if read:
                file.seek(offset)
                tensor.raw_data = file.read(length)
    except OSError as error:
        raise UsageError(
            f"{model} keeps weights in {path}, which cannot be read: {error.strerror}"
        ) from error
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return path


def _file_digest(path: Path) -> str:
    status = path.stat()
    return _hash(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _hash(path: Path, size: int, modified_ns: int, changed_ns: int) -> str:
    """The size and times are only part of the cache's key."""
    return file_digest(path)
