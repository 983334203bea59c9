"""Finds the files that a project's source depends on, so that only what changed is rebuilt."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

_CONTINUATION = re.compile(rb"\\\r?\n")
# Conditions are not evaluated, so this finds every header that might be read. A directive may
# follow a comment, and have others between its words.
_INCLUDE = re.compile(
    rb"(?:(?:^(?:\xef\xbb\xbf)?|\*/)[ \t\f]*+#%(gap)binclude(_next)?\b"
    rb"|__has_include(_next)?%(gap)b\()"
    rb'%(gap)b(?:"([^"\n]+)"|<([^>\n]+)>|(\S))' % {b"gap": rb"(?:[ \t]|/\*.*?\*/)*+"},
    re.MULTILINE | re.DOTALL,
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
        for *nexts, quoted, angled, macro in _INCLUDE.findall(_CONTINUATION.sub(b"", text)):
            if macro:  # only the preprocessor knows which file that is, so always rebuild
                return secrets.token_hex()
            name = (quoted or angled).decode(errors="surrogateescape")
            places = [file.parent, *directories] if quoted else directories
            found = [place / name for place in places if (place / name).is_file()]
            # Which one #include_next reads depends on how its own file was found.
            headers = found if any(nexts) else found[:1]
            digest.update(b"+" * len(headers) or b"-")
            for header in headers:
                if header.resolve() not in seen:
                    seen.add(header.resolve())
                    pending.append(header)
    return digest.hexdigest()
