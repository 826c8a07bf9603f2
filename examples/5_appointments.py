"""Compare resampling methods and class weights by their recall of a rare class."""

from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score
from tables import generate_appointments

import fastprep as fp

# Split before resampling, so that no copy of a training row leaks into the test set.
train, test = fp.split(generate_appointments(), "70/30", stratify="missed")
assert abs(train["missed"].mean() - test["missed"].mean()) < 0.001

steps_by_method = {
    "baseline": [],
    "over": [fp.Resample("over")],
    "under": [fp.Resample("under")],
    "combined": [fp.Resample("over", ratio=0.5), fp.Resample("under")],
    "smote": [fp.Resample("smote")],
    "weights": [fp.Weights()],
}

recall = {}
print(f"{'':10}  rows  missed  recall  precision")
for name, steps in steps_by_method.items():
    recipe = fp.Recipe(fp.Scale(), fp.OneHot("clinic"), *steps, target="missed", ids=["booking"])
    result = recipe.clean(train)
    prepared = result.data

    # The fitted recipe scales and encodes the test rows, and never resamples or weights them.
    features = result.fitted.transform(test).drop("booking", "missed")
    assert features.height == test.height

    weights = prepared.get_column("weight", default=None)
    model = LogisticRegression().fit(prepared[features.columns], prepared["missed"], weights)
    predicted = model.predict(features)
    recall[name] = recall_score(test["missed"], predicted)
    precision = precision_score(test["missed"], predicted)
    row_count, missed_count = prepared.height, prepared["missed"].sum()
    print(f"{name:10}{row_count:6}{missed_count:8}{recall[name]:8.0%}{precision:11.0%}")

# Every method more than triples the recall, at the cost of more false positives.
baseline_recall = recall.pop("baseline")
assert min(recall.values()) > max(3 * baseline_recall, 0.6)
