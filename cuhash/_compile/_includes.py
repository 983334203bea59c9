"""Finds the files that a project's source depends on, so that only what changed is rebuilt."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

# Conditions are not evaluated, so this finds every header that might be read.
_INCLUDE = re.compile(
    rb"(?:^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include\b|__has_include[ \t]*\()"
    rb'[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>|(\S))',
    re.MULTILINE,
)


def digest_with_headers(source: Path, source_text: str, directories: Sequence[Path]) -> str:
    """Covers contents and the names they are included by, so moving a project changes nothing.

    Headers outside `directories` are the toolkit's, which its version stands for.
    """
    digest = hashlib.sha256()
    seen = {source.resolve()}
    pending = [source]
    while pending:
        file = pending.pop()
        text = source_text.encode() if file is source else file.read_bytes()
        digest.update(hashlib.sha256(text).digest())
        for quoted, angled, macro in _INCLUDE.findall(text):
            if macro:  # only the preprocessor knows which file that is, so always rebuild
                return secrets.token_hex()
            name = (quoted or angled).decode(errors="surrogateescape")
            places = [file.parent, *directories] if quoted else directories
            header = next((place / name for place in places if (place / name).is_file()), None)
            digest.update(b"+" if header else b"-")
            if header and header.resolve() not in seen:
                seen.add(header.resolve())
                pending.append(header)
    return digest.hexdigest()
