"""Sign the files that `gregret report` writes, so that it overwrites only its own unedited ones."""

import hashlib
from typing import NamedTuple

_WORDS = "Written by gregret report, which replaces this file unless you edit it. Checksum"


class Signature(NamedTuple):
    #: A comment in the file's language, with braces where its text goes.
    comment: str
    #: An unsigned report is recognised by `opening` near its start and `closing` as its last line.
    opening: bytes
    closing: bytes

    def signed(self, text: str) -> bytes:
        content = text.encode().rstrip() + b"\n"
        words = f"{_WORDS} {hashlib.sha256(content).hexdigest()[:16]}"
        return content + self.comment.format(words).encode() + b"\n"

    def is_ours(self, content: bytes) -> bool:
        body, _, last = content.rstrip().rpartition(b"\n")
        if _WORDS.encode() in last:
            return self.signed(body.decode(errors="replace")) == content
        return self.opening in content[:300] and last == self.closing


PAGE = Signature("<!-- {} -->", b"default-src 'none'; img-src data:; style-src", b"</html>")
LATEX = Signature(
    "% {}", b"% Needs \\usepackage{booktabs,longtable}.\n\\begin{longtable}", rb"\end{longtable}"
)
