"""The models that the fixtures were written with. They count words, so no neural network runs."""

VOCABULARY = ("rain", "cloud", "river", "stone", "bread", "engine", "violin", "planet", "fever", "loan")


class WordCountEncoder:
    identity = "word-count-1"

    def encode_documents(self, texts):
        # Unequal offsets prevent exact ties, which a CPU's summation order would break.
        return [
            [text.split().count(word) + 0.2 + index / 17 for index, word in enumerate(VOCABULARY)]
            for text in texts
        ]

    encode_queries = encode_documents


class WordOverlapReranker:
    identity = "word-overlap-1"

    def score(self, query, texts):
        return [sum(map(text.split().count, query.split())) - len(text) / 64 for text in texts]
