"""Checksums that let `vade verify` tell whether a stored text is still as it was written."""

import hashlib


def checksum(text: str) -> int:
    """Returns a text's checksum as a signed 64-bit number. Stored data relies on this exact formula."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)
