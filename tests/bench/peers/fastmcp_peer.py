"""Usage: fastmcp_peer.py FOLDER [reload]. Serves the tools of FOLDER's Python files on stdio."""

import sys
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.server.providers import FileSystemProvider


def main(folder: str, *flags: str) -> None:
    provider = FileSystemProvider(Path(folder), reload="reload" in flags)
    FastMCP("peer", providers=[provider]).run(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    main(*sys.argv[1:])
