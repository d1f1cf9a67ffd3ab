"""Seeded graded judgments and runs, in TREC's formats."""

import random
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from .reference_measures import compute_measures

QUERY_COUNT = 43
#: The standard deviation of the noise that each system adds to a document's grade. "strong" and "similar"
#: do not differ significantly, and "weak" is far below both.
SYSTEM_NOISE = {"strong": 1.0, "similar": 1.15, "weak": 2.5}


@dataclass(frozen=True)
class GeneratedRuns:
    qrels: dict[str, dict[str, int]]
    runs: dict[str, dict[str, dict[str, float]]]
    qrels_path: Path
    run_paths: dict[str, Path]

    def compute_mean(self, system, measure):
        """Returns the reference implementation's mean over all queries."""
        run = self.runs[system]
        return fmean(compute_measures(grades, run[query])[measure] for query, grades in self.qrels.items())


def generate_runs(directory):
    """Writes the files into `directory`. Runs have tied scores, unjudged hits and missed documents."""
    generator = random.Random(0)
    document_ids = [f"D{number}" for number in range(300)]
    qrels = {
        str(query): {
            id: generator.choices(range(4), weights=[12, 4, 2, 1])[0]
            for id in generator.sample(document_ids, generator.randint(20, 150))
        }
        for query in range(1, QUERY_COUNT + 1)
    }
    runs = {
        system: {
            query: {
                id: round(grades.get(id, 0) + generator.gauss(0, noise), 1)
                for id in generator.sample(document_ids, 250)
            }
            for query, grades in qrels.items()
        }
        for system, noise in SYSTEM_NOISE.items()
    }
    qrels_path = directory / "generated.qrels"
    qrels_path.write_text(
        "".join(f"{query} 0 {id} {grade}\n" for query in qrels for id, grade in qrels[query].items())
    )
    run_paths = {system: directory / f"{system}.run" for system in runs}
    for system, run in runs.items():
        # The rank column disagrees with the scores, and trec_eval ignores it.
        lines = (
            f"{query} Q0 {id} {rank} {score} {system}\n"
            for query, scores in run.items()
            for rank, (id, score) in enumerate(scores.items(), 1)
        )
        run_paths[system].write_text("".join(lines))
    return GeneratedRuns(qrels, runs, qrels_path, run_paths)
