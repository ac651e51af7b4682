"""Few-shot classifiers that solve many episodes at once."""

from ood.probes.fewshot.predict import CLASSIFIERS, is_transductive, predict_episodes

__all__ = ["CLASSIFIERS", "is_transductive", "predict_episodes"]
