"""Run an imbalanced-learn sampler and report the dropped, copied and synthetic rows."""

import inspect
from typing import Any, NamedTuple

import numpy as np
lazy from imblearn import combine, over_sampling, under_sampling

from fastprep.errors import DataError, UsageError, suggest_choices
from fastprep.resampling.smote import compute_category_mismatch

IMBLEARN_EQUIVALENTS = {
    "smote": "SMOTE",
    "over": "RandomOverSampler",
    "under": "RandomUnderSampler",
    "borderline": "BorderlineSMOTE",
    "adasyn": "ADASYN",
    "tomek": "TomekLinks",
    "enn": "EditedNearestNeighbours",
    "smote-tomek": "SMOTETomek",
    "smote-enn": "SMOTEENN",
}
_SAMPLERS_ACCEPTING_CODES = ("SMOTE", "SMOTENC", "SMOTEN")


class SamplerResult(NamedTuple):
    """Indices of dropped and copied input rows, then the values of the synthetic rows."""

    dropped: np.ndarray
    copied: np.ndarray
    numbers: np.ndarray
    codes: np.ndarray
    labels: np.ndarray


def get_sampler_class(method: str) -> Any:
    """Return the imbalanced-learn class for `method`, a fastprep method or a class name."""
    samplers = {
        name: getattr(module, name)
        for module in (over_sampling, under_sampling, combine)
        for name in module.__all__
    }
    if (name := IMBLEARN_EQUIVALENTS.get(method, method)) not in samplers:
        suggestion = suggest_choices(method, [*IMBLEARN_EQUIVALENTS, *samplers])
        raise UsageError(
            t"imbalanced-learn has no sampler {method!r}. {suggestion}", code="unknown_sampler"
        )
    return samplers[name]


def get_sampling_direction(method: str) -> str:
    """Return "grows" (oversampling), "shrinks" (undersampling) or "cleans" (no target size)."""
    directions = {"over-sampling": "grows", "under-sampling": "shrinks", "clean-sampling": "cleans"}
    return directions[get_sampler_class(method)._sampling_type]


def get_parameter_names(method: str) -> list[str]:
    return list(inspect.signature(get_sampler_class(method)).parameters)


def resample(
    method: str,
    numbers: np.ndarray,
    codes: np.ndarray,
    labels: np.ndarray,
    *,
    sizes: dict[int, int] | None,
    k: int | None,
    m: int | None,
    seed: int,
    options: dict[str, Any],
) -> SamplerResult:
    """Run the sampler for `method`. `sizes` maps each class to resample to its target size."""
    sampler_type, numeric_count = get_sampler_class(method), numbers.shape[1]
    arguments: dict[str, Any] = {"sampling_strategy": sizes, "random_state": seed % 2**32}
    accepts_codes = sampler_type.__name__ in _SAMPLERS_ACCEPTING_CODES
    categories = [np.arange(int(column.max()) + 1) for column in codes.T]
    if accepts_codes:
        variant = "SMOTEN" if not numeric_count else "SMOTENC" if categories else "SMOTE"
        sampler_type = get_sampler_class(variant)
        arguments["categorical_features"] = list(
            range(numeric_count, numeric_count + len(categories))
        )
        matrix = np.hstack([numbers, codes]) if categories else numbers
    elif categories:
        # Two different one-hot vectors are then `category_mismatch` apart, squared.
        scale = np.sqrt(compute_category_mismatch(numbers) / 2)
        one_hot = [
            scale * (column[:, None] == values)
            for column, values in zip(codes.T, categories, strict=True)
        ]
        matrix = np.hstack([numbers, *one_hot])
    else:
        matrix = numbers if numeric_count else np.zeros((len(labels), 1))

    accepted = inspect.signature(sampler_type).parameters
    arguments["k_neighbors" if "k_neighbors" in accepted else "n_neighbors"] = k
    arguments["m_neighbors"] = m
    if "enn" in accepted and m:
        arguments["enn"] = get_sampler_class("enn")(sampling_strategy="all", n_neighbors=m)
    if "smote" in accepted:
        arguments["smote"] = get_sampler_class("smote")(
            sampling_strategy=sizes, random_state=arguments["random_state"], k_neighbors=k or 5
        )
    arguments = {
        name: value for name, value in arguments.items() if name in accepted and value is not None
    }
    sampler = sampler_type(**arguments | options)
    try:
        result, result_labels = sampler.fit_resample(matrix, labels)
    except (ValueError, RuntimeError) as error:
        error_type = UsageError if isinstance(error, TypeError) else DataError
        raise error_type(
            t"imbalanced-learn's {sampler_type.__name__} failed: {error} "
            t"Change its `options`, or choose another `method`.",
            code="sampler_failed",
        ) from error

    source_indices = _get_source_indices(sampler, labels, result_labels)
    is_synthetic = source_indices >= len(labels)
    copy_counts = np.bincount(source_indices[~is_synthetic], minlength=len(labels))
    encoded = result[is_synthetic, numeric_count:]
    if not accepts_codes and categories:
        blocks = np.split(encoded, np.cumsum([len(values) for values in categories])[:-1], axis=1)
        encoded = np.column_stack([block.argmax(axis=1) for block in blocks])
    return SamplerResult(
        dropped=np.flatnonzero(copy_counts == 0),
        copied=np.arange(len(labels)).repeat(np.maximum(copy_counts - 1, 0)),
        numbers=result[is_synthetic, :numeric_count],
        codes=encoded[:, : len(categories)].astype(codes.dtype),
        labels=result_labels[is_synthetic],
    )


def _get_source_indices(sampler: Any, labels: np.ndarray, result_labels: np.ndarray) -> np.ndarray:
    """Return each result row's input index, which is >= `len(labels)` for a synthetic row."""
    final_sampler = getattr(sampler, "tomek_", None) or getattr(sampler, "enn_", None) or sampler
    if hasattr(final_sampler, "sample_indices_") and getattr(sampler, "shrinkage", None) is None:
        return np.asarray(final_sampler.sample_indices_)
    if sampler._sampling_type == "over-sampling":
        return np.arange(len(result_labels))
    # Prototypes replace the undersampled classes; the other classes keep their row order.
    source_indices = np.full(len(result_labels), len(labels))
    for label in set(np.unique(labels)) - set(sampler.sampling_strategy_):
        source_indices[result_labels == label] = np.flatnonzero(labels == label)
    return source_indices
