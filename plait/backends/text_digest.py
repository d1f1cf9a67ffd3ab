"""The filter term that identifies a document's text, by which `collapse="text"` groups documents."""

import base64
import hashlib

#: No metadata term starts with it, because a field's path is percent-encoded.
_TERM_PREFIX = "#text="
#: With 100 million distinct texts, the probability of any collision is one in a million.
_DIGEST_BYTES = 9


def encode_text_digest_terms(text: str) -> list[str]:
    """Return the term of `text`, or no term if it is blank."""
    if not text.strip():
        return []
    digest = hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).digest()
    return [_TERM_PREFIX + base64.b64encode(digest).decode()]
