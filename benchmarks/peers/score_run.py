"""Scores a run file with a peer: LIBRARY QRELS RUN. Prints mean nDCG@10 last."""

import sys

if __name__ == "__main__":
    library, qrels, run = sys.argv[1:]
    if library == "ranx":
        import ranx

        measures = ["ndcg@10", "mrr@10", "map", "precision@10", "recall@100"]
        means = ranx.evaluate(ranx.Qrels.from_file(qrels, "trec"), ranx.Run.from_file(run, "trec"), measures)
    else:
        import ir_measures
        from ir_measures import AP, RR, P, R, nDCG

        measures = [nDCG @ 10, RR @ 10, AP, P @ 10, R @ 100]
        means = ir_measures.calc_aggregate(
            measures, ir_measures.read_trec_qrels(qrels), ir_measures.read_trec_run(run)
        )
    print(means[measures[0]])
