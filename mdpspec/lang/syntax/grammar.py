"""Makes Lark's parser. Its tables take longer to make than a small spec to solve, so they are kept.

Lark checks them against the grammar. Their name lets several installations share one cache.
"""

import sys
import zlib
from pathlib import Path

import lark

FOLDER = Path(__file__).parent
TEXT = (FOLDER / "grammar.lark").read_text(encoding="utf-8")
STARTS = ["declaration", "expression"]
_PYTHON = "{}.{}".format(*sys.version_info)
TABLES = f"grammar-{zlib.crc32(TEXT.encode()):08x}-{lark.__version__}-{_PYTHON}.tables"


def make_parser(folder: Path, builder: object = None) -> lark.Lark:
    """Read the tables from the folder; if they are absent or damaged, make them and try to save."""
    was_disabled, lark.logger.disabled = lark.logger.disabled, True  # It would log that.
    try:
        kept = str(folder / TABLES)
        return lark.Lark(
            TEXT, parser="lalr", lexer="basic", start=STARTS, transformer=builder, cache=kept
        )
    finally:
        lark.logger.disabled = was_disabled
