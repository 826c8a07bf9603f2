"""Count how often `fastprep.bench` accepts an unchanged job and detects a 30% slowdown.

Both variants run the main job against the same baseline. The slower variant busy-waits after each
run for 30% of that run's duration.
"""

import argparse
import time
from collections import Counter

import fastprep as fp
from benchmarks.datasets import get_main_csv
from benchmarks.main_job import build_main_recipe


class SlowedRecipe(fp.Recipe):
    slowdown = 0.3

    def clean(self, *arguments, **options):
        start_time = time.perf_counter()
        result = super().clean(*arguments, **options)
        deadline = start_time + (time.perf_counter() - start_time) * (1 + self.slowdown)
        while time.perf_counter() < deadline:
            pass
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    input_path, main_recipe = get_main_csv(options.rows), build_main_recipe()
    recipes = {"unchanged": main_recipe, "30% slower": SlowedRecipe(*main_recipe.steps)}
    baseline = fp.bench(input_path, recipes["unchanged"])
    verdict_counts = {name: Counter() for name in recipes}
    for _ in range(options.trials):
        for name, recipe in recipes.items():
            result = fp.bench(input_path, recipe, against=baseline)
            verdict_counts[name][result.verdict] += 1
            changes = {"time": result.comparison.time, "memory": result.comparison.memory}
            summary = ", ".join(
                f"{metric} {change.ratio:.2f} ({change.low:.2f} to {change.high:.2f})"
                for metric, change in changes.items()
            )
            process_count = len(result.record.processes)
            print(f"{name}: {summary}, {process_count} processes: {result.verdict}", flush=True)
    verdicts = "within tolerance", "can't tell", "regressed"
    print(f"\n| Job | {' | '.join(verdicts).capitalize()} |\n|---|--:|--:|--:|")
    for name, counts in verdict_counts.items():
        print(f"| {name} | {' | '.join(str(counts[verdict]) for verdict in verdicts)} |")
    unchanged_counts, slower_counts = verdict_counts.values()
    min_correct_count = 0.95 * options.trials
    correct_count = min(unchanged_counts["within tolerance"], slower_counts["regressed"])
    if unchanged_counts["regressed"] or correct_count < min_correct_count:
        raise SystemExit("Expected no false positives, and at least 95% correct verdicts per job.")


if __name__ == "__main__":
    main()
