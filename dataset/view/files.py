"""Keeps a page from being written over something else."""

from shardwright.formats import UsageError, storage


def require_page_name(path: str) -> None:
    if storage.is_folder(path):
        raise UsageError(f"--html {path} is a folder. Give a file's name, such as report.html.")
    if not path.lower().endswith((".html", ".htm")) and (file := storage.stat(path)) and file.size:
        raise UsageError(f"--html {path} would replace a file that is not a page. Give a name that ends in .html.")
