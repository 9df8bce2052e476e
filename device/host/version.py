"""The compiler's version: a hash of its own code, so that no change to it can leave a stale cache entry."""

import hashlib
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# The memory plan may use the allocator's planner, which is in the C core.
_CODE = ("device/**/*.py", "device/**/*.yaml", "allocator/*.py", "native/plan/*.py", "native/_core*.so")


@cache
def compiler_version(package: Path = _PACKAGE) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _CODE for path in package.glob(pattern) if path.is_file()):
        code = path.read_bytes()
        digest.update(f"{path.relative_to(package)} {len(code)}\n".encode() + code)
    return digest.hexdigest()[:16]
