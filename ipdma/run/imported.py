"""The files of the code that a kernel has imported, wherever they are."""

import json
import sys
from pathlib import Path

LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def imported_files() -> str:
    """As JSON. Installing a library rewrites all its files, so its first stands for the rest."""
    files = set()
    for name, module in list(sys.modules.items()):
        # Asking a module for an attribute can make it import more.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or name.partition(".")[0] in ("ipdma", *sys.stdlib_module_names):
            continue
        if "." not in name or LIBRARY_FOLDERS.isdisjoint(Path(file).parts):
            files.add(str(Path(file).absolute()))
    return json.dumps(sorted(files))
