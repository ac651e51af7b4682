"""Few-shot classifiers that solve many episodes at once."""

from ood.probes.fewshot.predict import CLASSIFIERS, predict_episodes

__all__ = ["CLASSIFIERS", "predict_episodes"]
