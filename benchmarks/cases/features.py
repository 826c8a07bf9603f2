"""Cases for scaling, encoding, PCA, clustering, feature selection and multi-row imputation."""

from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

import fastprep as fp
from benchmarks.agreement import assert_same_values
from benchmarks.cases import Case, defer_recipe
from benchmarks.datasets import generate_main_table
from fastprep.core.expressions import build_shuffle_key

NUMERIC_COLUMNS = ["age", "visits", "income", "score", "balance"]
CATEGORICAL_COLUMNS = ["region", "plan"]
FEATURE_COLUMNS = [f"x{index}" for index in range(8)]
NULLABLE_COLUMNS = ["age", "income", "score"]
SKEWED_COLUMNS = ["income", "balance"]


def generate_mixed_table(row_count):
    return generate_main_table(row_count).select(*NUMERIC_COLUMNS, *CATEGORICAL_COLUMNS)


def generate_non_null_table(row_count):
    return generate_mixed_table(row_count).select(pl.all().forward_fill().backward_fill())


def generate_target_encoding_table(row_count):
    shop = np.random.default_rng(0).integers(0, 1000, row_count)
    return generate_non_null_table(row_count).select(
        "region", "income", shop="s" + pl.Series(shop).cast(pl.String)
    )


def generate_time_series_table(row_count):
    rng = np.random.default_rng(0)
    table = generate_mixed_table(row_count).select(pl.col(NULLABLE_COLUMNS).cast(pl.Float64))
    return table.with_columns(shop=rng.integers(0, 100, row_count), day=rng.permutation(row_count))


def generate_points(row_count):
    """Generate eight correlated columns from four overlapping Gaussian clusters."""
    rng = np.random.default_rng(0)
    mixing, centers = rng.normal(size=(8, 8)), rng.normal(0, 6, (4, 8))
    values = rng.normal(size=(row_count, 8)) @ mixing + centers[rng.integers(0, 4, row_count)]
    return pl.DataFrame(values, FEATURE_COLUMNS)


def generate_points_with_nulls(row_count):
    rng = np.random.default_rng(1)
    return generate_points(row_count).select(
        pl.when(pl.Series(rng.random(row_count) > 0.1)).then(name) for name in FEATURE_COLUMNS
    )


def generate_points_with_target(row_count):
    noise = np.random.default_rng(2).normal(size=row_count)
    return generate_points(row_count).with_columns(
        y=pl.col("x1") - pl.col("x4") + pl.col("x6") / 2 + noise
    )


def transform_columns(frame, columns, transformer):
    frame[columns] = transformer.fit_transform(frame[columns])
    return frame


def build_sklearn_preprocessor(columns, name, **options):
    def run_preprocessor(frame):
        from sklearn import preprocessing

        return transform_columns(frame, columns, getattr(preprocessing, name)(**options))

    return run_preprocessor


def encode_one_hot_in_polars(table):
    categories = (
        table.select(pl.col(CATEGORICAL_COLUMNS).unique().sort().implode())
        .collect()
        .row(0, named=True)
    )
    return table.with_columns(
        (pl.col(name) == category).cast(pl.Int8).alias(f"{name}_{category}")
        for name in CATEGORICAL_COLUMNS
        for category in categories[name]
    ).drop(CATEGORICAL_COLUMNS)


def build_column_transformer(impute=True):
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numeric_steps, categorical_steps = "passthrough", OneHotEncoder(sparse_output=False)
    if impute:
        numeric_steps = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        categorical_steps = make_pipeline(
            SimpleImputer(strategy="most_frequent"), categorical_steps
        )
    parts = [
        ("numeric", numeric_steps, NUMERIC_COLUMNS),
        ("categorical", categorical_steps, CATEGORICAL_COLUMNS),
    ]
    return ColumnTransformer(parts, verbose_feature_names_out=False).set_output(transform="pandas")


def fit_record_encoder(frame):
    import pandas as pd

    fitted = build_column_transformer().fit(frame)

    def transform(record):
        row = {name: np.nan if value is None else value for name, value in record.items()}
        return fitted.transform(pd.DataFrame([row])).iloc[0].to_dict()

    return transform


def build_zscore_expression(columns):
    return (pl.col(columns) - pl.col(columns).mean()) / pl.col(columns).std(ddof=0)


def encode_features_in_polars(table):
    imputed = table.with_columns(
        pl.col(NUMERIC_COLUMNS).fill_null(pl.col(NUMERIC_COLUMNS).median()),
        pl.col(CATEGORICAL_COLUMNS).fill_null(
            pl.col(CATEGORICAL_COLUMNS).drop_nulls().mode().min()
        ),
    )
    return encode_one_hot_in_polars(
        imputed.with_columns(build_zscore_expression(NUMERIC_COLUMNS)).collect().lazy()
    )


def bin_in_polars(table):
    edges = table.select(pl.col(SKEWED_COLUMNS).quantile([0.2, 0.4, 0.6, 0.8], "linear")).collect()
    return table.with_columns(
        pl.sum_horizontal(pl.col(name) >= edge for edge in edges[name][0]).alias(name)
        for name in SKEWED_COLUMNS
    )


def encode_ordinal_in_polars(table):
    categories = table.select(pl.col(CATEGORICAL_COLUMNS).unique().sort().implode()).collect()
    return table.with_columns(
        pl.col(name).cast(pl.Enum(categories[name][0])).to_physical()
        for name in CATEGORICAL_COLUMNS
    )


def encode_frequencies_in_pandas(frame):
    return frame.assign(
        **{
            name: frame[name].map(frame[name].value_counts(normalize=True))
            for name in CATEGORICAL_COLUMNS
        }
    )


def encode_target_in_sklearn(frame):
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import TargetEncoder

    folds = pl.select(build_shuffle_key(0, pl.int_range(len(frame))) % 5).to_series().to_numpy()
    encoder = TargetEncoder(smooth=10, target_type="continuous", cv=PredefinedSplit(folds))
    frame[["region", "shop"]] = encoder.fit_transform(frame[["region", "shop"]], frame["income"])
    return frame


def encode_target_in_polars(table):
    def aggregate_out_of_fold(aggregate, *keys):
        all_folds = aggregate.over(keys) if keys else aggregate
        return all_folds - aggregate.over(*keys, "fold")

    total, count = pl.col("income").sum(), pl.len()
    folded = table.with_columns(fold=build_shuffle_key(0, pl.int_range(pl.len())) % 5)
    return (
        folded.with_columns(prior=aggregate_out_of_fold(total) / aggregate_out_of_fold(count))
        .with_columns(
            (
                (aggregate_out_of_fold(total, name) + 10 * pl.col("prior"))
                / (aggregate_out_of_fold(count, name) + 10)
            ).alias(name)
            for name in ("region", "shop")
        )
        .drop("fold", "prior")
    )


def add_products_in_sklearn(frame):
    from sklearn.preprocessing import PolynomialFeatures

    transformer = PolynomialFeatures(interaction_only=True, include_bias=False)
    result = transformer.set_output(transform="pandas").fit_transform(frame)
    return result.rename(columns=lambda name: name.replace(" ", "_x_"))


def compute_pca_in_sklearn(frame):
    from sklearn.decomposition import PCA

    result = PCA(3).set_output(transform="pandas").fit_transform(frame)
    return result.set_axis(["pc_1", "pc_2", "pc_3"], axis=1)


def add_clusters_in_sklearn(frame):
    from sklearn.cluster import KMeans

    return frame.assign(cluster=KMeans(4, n_init=10, random_state=0).fit_predict(frame))


def assert_similar_inertia(actual, expected):
    """Initializations can converge to different clusters, so compare inertia, within 1%."""
    inertia = pl.sum_horizontal(
        (pl.col(FEATURE_COLUMNS) - pl.col(FEATURE_COLUMNS).mean().over("cluster")) ** 2
    ).sum()
    assert actual.select(inertia).item() <= 1.01 * expected.select(inertia).item()


def select_features_in_sklearn(method, frame):
    from sklearn import ensemble, feature_selection, linear_model, model_selection, preprocessing

    X, y = frame[FEATURE_COLUMNS], frame["y"]
    folds = model_selection.KFold(5, shuffle=True, random_state=0)
    if method == "correlation":
        scores = np.abs(feature_selection.r_regression(X, y))
    elif method == "mutual_info":
        scores = feature_selection.mutual_info_regression(X, y, random_state=0)
    elif method == "lasso":
        scores = np.abs(linear_model.LassoCV(cv=folds).fit(preprocessing.scale(X), y).coef_)
    elif method == "trees":
        forest = ensemble.RandomForestRegressor(random_state=0, n_jobs=-1)
        scores = forest.fit(X, y).feature_importances_
    else:
        search = feature_selection.SequentialFeatureSelector(
            linear_model.LinearRegression(), n_features_to_select=3, direction=method, cv=folds
        )
        scores = search.fit(preprocessing.scale(X), y).get_support()
    return frame[[*X.columns[np.sort(np.argsort(scores)[-3:])], "y"]]


def select_correlated_in_polars(table):
    scores = (
        table.select(pl.corr(name, "y").abs() for name in FEATURE_COLUMNS)
        .collect()
        .row(0, named=True)
    )
    return table.drop(sorted(scores, key=scores.get)[:-3])


def impute_in_sklearn(name, frame):
    from sklearn import impute
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401

    return transform_columns(frame, FEATURE_COLUMNS, getattr(impute, name)())


def drop_knn_outliers_in_sklearn(frame):
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import scale

    distances = NearestNeighbors(n_jobs=-1).fit(scale(frame)).kneighbors()[0][:, -1]
    low, high = np.quantile(distances, [0.25, 0.75])
    return frame[distances <= high + 3 * (high - low)]


def fill_forward_by_shop_in_pandas(frame):
    frame[NULLABLE_COLUMNS] = frame.sort_values("day").groupby("shop")[NULLABLE_COLUMNS].ffill()
    return frame


numeric = pl.col(NUMERIC_COLUMNS)
SCALERS = {
    "standard": ("StandardScaler", build_zscore_expression(NUMERIC_COLUMNS)),
    "minmax": ("MinMaxScaler", (numeric - numeric.min()) / (numeric.max() - numeric.min())),
    "maxabs": ("MaxAbsScaler", numeric / numeric.abs().max()),
    "robust": (
        "RobustScaler",
        (numeric - numeric.median())
        / (numeric.quantile(0.75, "linear") - numeric.quantile(0.25, "linear")),
    ),
}
SELECTION_MAX_ROW_COUNTS = {
    "mutual_info": 30_000,
    "forward": 100_000,
    "backward": 100_000,
    "lasso": 1_000_000,
    "trees": 10_000,
}

CASES = [
    Case(
        "impute-scale-one-hot",
        generate_mixed_table,
        lambda: fp.Recipe(
            fp.Impute(NUMERIC_COLUMNS, strategy="median"),
            fp.Impute(CATEGORICAL_COLUMNS, strategy="mode"),
            fp.Scale(),
            fp.OneHot(),
        ),
        lambda frame: build_column_transformer().fit_transform(frame),
        encode_features_in_polars,
        max_row_count=2_000_000,
        fit_record_transform=fit_record_encoder,
    ),
    *(
        Case(
            f"scale-{method}",
            generate_mixed_table,
            defer_recipe("Scale", method=method),
            build_sklearn_preprocessor(NUMERIC_COLUMNS, scaler),
            lambda table, scaled=scaled: table.with_columns(scaled),
        )
        for method, (scaler, scaled) in SCALERS.items()
    ),
    Case(
        "power",
        generate_mixed_table,
        defer_recipe("Power", SKEWED_COLUMNS),
        build_sklearn_preprocessor(SKEWED_COLUMNS, "PowerTransformer"),
        assert_agreement=partial(assert_same_values, tolerance=1e-4),
        max_row_count=1_000_000,
    ),
    Case(
        "bin",
        generate_non_null_table,
        defer_recipe("Bin", SKEWED_COLUMNS),
        build_sklearn_preprocessor(
            SKEWED_COLUMNS,
            "KBinsDiscretizer",
            encode="ordinal",
            quantile_method="linear",
            subsample=None,
        ),
        bin_in_polars,
    ),
    Case(
        "one-hot",
        generate_non_null_table,
        defer_recipe("OneHot"),
        lambda frame: build_column_transformer(impute=False).fit_transform(frame),
        encode_one_hot_in_polars,
    ),
    Case(
        "ordinal",
        generate_non_null_table,
        defer_recipe("Ordinal"),
        build_sklearn_preprocessor(CATEGORICAL_COLUMNS, "OrdinalEncoder"),
        encode_ordinal_in_polars,
    ),
    Case(
        "frequency-encode",
        generate_non_null_table,
        defer_recipe("FrequencyEncode"),
        encode_frequencies_in_pandas,
        lambda table: table.with_columns(
            (pl.len().over(name) / pl.len()).alias(name) for name in CATEGORICAL_COLUMNS
        ),
    ),
    Case(
        "target-encode",
        generate_target_encoding_table,
        defer_recipe("TargetEncode", smoothing=10, target="income"),
        encode_target_in_sklearn,
        encode_target_in_polars,
        max_row_count=2_000_000,
    ),
    Case(
        "interact",
        generate_points,
        defer_recipe("Interact"),
        add_products_in_sklearn,
        lambda table: table.with_columns(
            (pl.col(left) * pl.col(right)).alias(f"{left}_x_{right}")
            for left, right in combinations(FEATURE_COLUMNS, 2)
        ),
        max_row_count=2_000_000,
    ),
    Case("pca", generate_points, defer_recipe("PCA", k=3), compute_pca_in_sklearn),
    Case(
        "cluster",
        generate_points,
        defer_recipe("Cluster", k=4),
        add_clusters_in_sklearn,
        assert_agreement=assert_similar_inertia,
        wraps_peer=True,
    ),
    Case(
        "outliers-knn",
        generate_points,
        defer_recipe("Outliers", method="knn"),
        drop_knn_outliers_in_sklearn,
        max_row_count=50_000,
    ),
    *(
        Case(
            f"select-features-{method}".replace("_", "-"),
            generate_points_with_target,
            defer_recipe("SelectFeatures", method=method, k=3, target="y"),
            partial(select_features_in_sklearn, method),
            select_correlated_in_polars if method == "correlation" else None,
            max_row_count=SELECTION_MAX_ROW_COUNTS.get(method),
            wraps_peer=method != "correlation",
        )
        for method in ("correlation", *SELECTION_MAX_ROW_COUNTS)
    ),
    Case(
        "impute-knn",
        generate_points_with_nulls,
        defer_recipe("Impute", strategy="knn"),
        partial(impute_in_sklearn, "KNNImputer"),
        max_row_count=30_000,
    ),
    Case(
        "impute-iterative",
        generate_points_with_nulls,
        defer_recipe("Impute", strategy="iterative"),
        partial(impute_in_sklearn, "IterativeImputer"),
        max_row_count=100_000,
    ),
    Case(
        "impute-forward",
        generate_time_series_table,
        defer_recipe("Impute", NULLABLE_COLUMNS, strategy="forward"),
        lambda frame: frame.assign(**frame[NULLABLE_COLUMNS].ffill()),
        lambda table: table.with_columns(pl.col(NULLABLE_COLUMNS).forward_fill()),
    ),
    Case(
        "impute-forward-by-group",
        generate_time_series_table,
        defer_recipe("Impute", NULLABLE_COLUMNS, strategy="forward", by="shop", order_by="day"),
        fill_forward_by_shop_in_pandas,
        lambda table: table.with_columns(
            pl.col(NULLABLE_COLUMNS).forward_fill().over("shop", order_by="day")
        ),
    ),
    Case(
        "impute-linear",
        generate_time_series_table,
        defer_recipe("Impute", NULLABLE_COLUMNS, strategy="linear"),
        lambda frame: frame.assign(**frame[NULLABLE_COLUMNS].interpolate(limit_area="inside")),
        lambda table: table.with_columns(pl.col(NULLABLE_COLUMNS).interpolate()),
    ),
]
