"""Trains the model of the `ltr` stage."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from plait.errors import InputError
from plait.search.executor import PipelineExecutor
from plait.search.stages.base import Stage
from plait.search.stages.exact_first import find_exact_match, move_to_top, supports_exact_first
from plait.search.stages.ltr import (
    TRAINING_DEPTH,
    LtrModel,
    extract_features,
    extract_field_features,
    list_stage_expressions,
)
from plait.tuning.cross_validation import Folds
from plait.tuning.trials import TrialRunner
from plait.utils.lazy_import import import_fork_safely

#: Regression on the grade, LambdaMART (Burges 2010) and XE-NDCG (Bruch 2021), with their LightGBM names.
OBJECTIVES = {"pointwise": "regression", "pairwise": "lambdarank", "listwise": "rank_xendcg"}
_TREE_COUNT = 100
_MAX_GRADE = 30
#: The trees are small, because most users have at most a few hundred judged queries.
_LIGHTGBM_PARAMETERS = {
    "learning_rate": 0.05,
    "num_leaves": 6,
    "min_data_in_leaf": 20,
    "lambda_l2": 1.0,
    # In trec_eval's nDCG, the gain equals the grade.
    "label_gain": list(range(_MAX_GRADE + 1)),
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


class _QueryExample(NamedTuple):
    """One query's hits, with a row of features and a grade for each."""

    ids: list[str]
    stage_features: np.ndarray
    field_features: np.ndarray
    grades: list[int]
    #: The document that `exact_first` ranks above the model's hits.
    exact_match_id: str | None

    def get_features(self, with_fields: bool) -> np.ndarray:
        return np.hstack([self.stage_features, self.field_features]) if with_fields else self.stage_features


class LtrTrainer:
    """Collects the features of `pipeline` and `fields` for the runner's queries, and trains models."""

    def __init__(self, runner: TrialRunner, pipeline: Stage, fields: Sequence[str], seed: int) -> None:
        self.pipeline = pipeline
        self.fields = tuple(fields)
        self._runner = runner
        self._seed = seed
        self._examples: list[_QueryExample] = []

    def add_query(self, executor: PipelineExecutor) -> None:
        """Collect one query's example. Call this once for each of the runner's queries, in order."""
        ranking = executor.get_ranking(self.pipeline, TRAINING_DEPTH)
        # The query's own document would teach the model that the highest scores are not relevant.
        ids = [id for id, _ in self._runner.topics.remove_identical_id(str(executor.query.id), ranking)]
        judgments = self._runner.topics.qrels[str(executor.query.id)]
        threshold = self._runner.measure.relevance_threshold
        grades = [min(judgments[id], _MAX_GRADE) if judgments.get(id, 0) >= threshold else 0 for id in ids]
        example = _QueryExample(
            ids,
            extract_features(executor, self.pipeline, ids),
            extract_field_features(executor, self.pipeline, ids, self.fields),
            grades,
            find_exact_match(executor) if supports_exact_first(executor.generation.settings) else None,
        )
        self._examples.append(example)

    def cross_validate(
        self, objective: str, folds: Folds, *, with_fields: bool
    ) -> tuple[LtrModel, np.ndarray]:
        """Return the model trained on all queries, and each query's out-of-fold score.

        Raises:
            InputError: No query of a training fold has a relevant hit.
        """
        out_of_fold_scores = np.zeros(len(self._examples))
        for training_mask, held_out_mask in folds.iter_splits():
            model = self._train_model(objective, list(compress(self._examples, training_mask)), with_fields)
            for index in np.flatnonzero(held_out_mask):
                example = self._examples[index]
                features = example.get_features(with_fields)
                ranking = model.rank_documents(example.ids, features) if example.ids else []
                ranking = move_to_top(ranking, example.exact_match_id)
                out_of_fold_scores[index] = self._runner.score_ranking(self._runner.queries[index], ranking)
        return self._train_model(objective, self._examples, with_fields), out_of_fold_scores

    def _train_model(self, objective: str, examples: Sequence[_QueryExample], with_fields: bool) -> LtrModel:
        lightgbm = import_fork_safely("lightgbm")
        # A query without a relevant hit has no order to learn.
        examples = [example for example in examples if any(example.grades)]
        if not examples:
            raise InputError(
                f"{self.pipeline} finds too few relevant documents to train ltr; add judgments to qrels."
            )
        features = np.vstack([example.get_features(with_fields) for example in examples])
        fields = self.fields if with_fields else ()
        parameters = _LIGHTGBM_PARAMETERS | {
            "objective": OBJECTIVES[objective],
            # A higher value from a stage can never lower a document's score, which reduces overfitting.
            # The direction of a field, such as a price, is not known.
            "monotone_constraints": [1] * (features.shape[1] - len(fields)) + [0] * len(fields),
            "seed": self._seed,
        }
        grades = np.concatenate([example.grades for example in examples])
        dataset = lightgbm.Dataset(features, grades, group=[len(example.ids) for example in examples])
        trees = lightgbm.train(parameters, dataset, _TREE_COUNT).model_to_string()
        return LtrModel(list_stage_expressions(self.pipeline), objective, trees, fields)
