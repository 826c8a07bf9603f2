"""Split 60/20/20, drop training outliers, and compare feature selectors on the validation set."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import fastprep as fp

tumors = load_breast_cancer(as_frame=True).frame  # pandas input gives pandas output.
train, validation, test = fp.split(tumors, "60/20/20", stratify="target")
assert (len(train), len(validation), len(test)) == (341, 114, 114)


def train_model(method):
    """Clean the training rows, keep 8 of the 30 columns, and fit a model to them."""
    recipe = fp.Recipe(
        fp.Outliers(method="knn"),
        fp.Scale(),
        fp.SelectFeatures(method=method, k=8),
        target="target",
    )
    result = recipe.clean(train, rejects=True)
    return result, LogisticRegression().fit(result.data.drop(columns="target"), result.data.target)


def compute_accuracy(result, model, rows):
    # `transform` drops no outliers, so the model is evaluated on every row.
    return model.score(result.fitted.transform(rows.drop(columns="target")), rows.target)


methods = ["correlation", "mutual_info", "lasso", "trees"]
candidates = {method: train_model(method) for method in methods}
scores = {method: compute_accuracy(*candidates[method], validation) for method in methods}
for method, score in scores.items():
    print(f"{method:12} {score:.1%} on the validation rows")

best_method = max(scores, key=scores.get)
result, model = candidates[best_method]
test_accuracy = compute_accuracy(result, model, test)
print(f"{best_method} scores {test_accuracy:.1%} on the test rows")
print("Features:", ", ".join(model.feature_names_in_))
print("Dropped from the training set:", *result.rejects["_reason"], sep="\n  ")

assert model.n_features_in_ == 8
assert 0 < len(result.rejects) < 0.05 * len(train)
assert test_accuracy > 0.9
