"""Query generation by Plait and by transformers, with the same sampling and no cache."""

from collections.abc import Callable

COUNT = 5


def create_plait_runner(model: str) -> Callable[[list[str]], list[str]]:
    # Each imports its own libraries, because the peers have an environment of their own.
    from plait.models.doc2query import QueryGenerator

    generator = QueryGenerator(model, device="cpu")
    return lambda texts: [
        query for queries in generator.generate(texts, COUNT, cache=False) for query in queries
    ]


def create_transformers_runner(model: str, dtype: str) -> Callable[..., list[str]]:
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    t5 = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=getattr(torch, dtype)).eval()

    def generate_queries(texts: list[str], batch: int) -> list[str]:
        torch.manual_seed(0)
        # Texts of like length share a batch, which spares the peer padding.
        texts, queries = sorted(texts, key=len), []
        for first in range(0, len(texts), batch):
            inputs = tokenizer(
                texts[first : first + batch], padding=True, truncation=True, return_tensors="pt"
            )
            with torch.inference_mode():
                ids = t5.generate(
                    **inputs, do_sample=True, top_k=10, max_new_tokens=64, num_return_sequences=COUNT
                )
            queries += tokenizer.batch_decode(ids, skip_special_tokens=True)
        return queries

    return generate_queries
