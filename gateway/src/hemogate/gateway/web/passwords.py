"""Password hashes, as the settings hold them: `scrypt:SALT:DIGEST` in hexadecimal."""

import hashlib
import re
import secrets
import unicodedata

MIN_LENGTH = 8
HASH_PATTERN = re.compile(r"scrypt:([0-9a-f]{32}):([0-9a-f]{64})")


def _digest(password: str, salt: bytes) -> str:
    # Keyboards differ in how they compose accents.
    typed = unicodedata.normalize("NFKC", password).encode()
    # The cost is in passes and not in memory (16 MB), since it is paid inside the gateway.
    return hashlib.scrypt(typed, salt=salt, n=2**14, r=8, p=5, dklen=32).hex()


def hash_password(password: str) -> str:
    salt = secrets.token_bytes(16)
    return f"scrypt:{salt.hex()}:{_digest(password, salt)}"


def matches(password: str, stored: str | None) -> bool:
    """Takes as long for an unknown user, whose hash is None, as for a known one."""
    _, salt, digest = (stored or "::").split(":")
    return secrets.compare_digest(_digest(password, bytes.fromhex(salt)), digest)
