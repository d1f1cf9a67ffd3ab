"""The fast encoder on bundled text. The slow suite repeats this on MS MARCO."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from plait import Encoder
from plait.models.encoder import DEFAULT_ENCODER
from tests.support.demo_corpus import read_demo_documents


@pytest.mark.parametrize("name", [DEFAULT_ENCODER, "intfloat/e5-small-v2"])
def test_encoder_text_outside_validation_set_matches_reference(name):
    texts = [document["text"] for document in read_demo_documents()]
    encoder = Encoder(name, device="cpu")
    expected = SentenceTransformer(name, device="cpu").encode(
        texts, batch_size=8, prompt=encoder.document_prompt, normalize_embeddings=True
    )
    actual = encoder.encode_documents(texts)
    assert (np.vecdot(actual, expected) / np.linalg.norm(actual, axis=1)).min() > 0.99
