"""Recipes as scikit-learn estimators."""

from fastprep.sklearn.model import Model
from fastprep.sklearn.transformer import Transformer

__all__ = ["Model", "Transformer"]
