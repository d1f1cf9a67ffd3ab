"""Models of a user's own, for tests about lists and filters where meaning does not matter."""

import zlib

import numpy as np


class HashEncoder:
    identity = "hash-16"

    def encode_documents(self, texts):
        return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=16) for text in texts]

    encode_queries = encode_documents


class HashReranker:
    identity = "hash"

    def score(self, query, texts):
        return [zlib.crc32((query + text).encode()) % 50 - 25 for text in texts]
