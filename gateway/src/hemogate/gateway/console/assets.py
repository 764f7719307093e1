"""The style sheets and scripts. Their address changes with their content, so browsers may keep them."""

from hashlib import sha256
from pathlib import Path

FOLDER = Path(__file__).with_name("static")
PREFIX = (
    "/static/" + sha256(b"".join(file.read_bytes() for file in sorted(FOLDER.iterdir()))).hexdigest()[:12]
)
