"""The disk cache of compiled kernels. All use of numba's private cache names is here."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching, config
from numba.core.runtime import rtsys

PACKAGE = Path(__file__).parent.parent


@cache
def _stamp(folder: Path) -> str:
    """numba watches only a kernel's own file, though it compiles in its callees and constants too."""
    siblings = [path for path in folder.glob("*.py") if b"stream_linreg.jit" in path.read_bytes()]
    shared = [*(PACKAGE / "jit").glob("*.py"), PACKAGE / "arrays.py", PACKAGE / "limits.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted({*siblings, *shared}))).hexdigest()


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], callee_folders: tuple[str, ...]) -> None:
        super().__init__(function)
        folders = [Path(function.__code__.co_filename).parent, *(PACKAGE / name for name in callee_folders)]
        self._cache_file = caching.IndexDataCacheFile(
            cache_path=self._cache_path,
            filename_base=self._impl.filename_base + ("-checked" if config.BOUNDSCHECK else ""),
            source_stamp=tuple(_stamp(folder) for folder in folders),
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method first imports the whole compiler and SciPy, which loading does not need.
        rtsys.initialize(target_context)
        found = self._load_overload(sig, target_context)
        if found is None:
            target_context.refresh()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only costs the next start its time
            super().save_overload(sig, data)


def attach_cache(dispatcher: Any, callee_folders: tuple[str, ...]) -> None:
    with suppress(RuntimeError):  # no writable folder anywhere: compile at each start
        dispatcher._cache = _KernelCache(dispatcher.py_func, callee_folders)
