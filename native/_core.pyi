# cffi builds these at compile time. The typed classes in each folder are the only users.
from typing import Any

ffi: Any
lib: Any
