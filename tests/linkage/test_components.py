"""Comparison levels, blocking, dependence and clustering, each in isolation."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from benchmarks.duplicate_datasets import (
    ENTITY,
    compute_pairwise_scores,
    generate_businesses,
    generate_contacts,
)
from fastprep.core.parallel import limit_threads
from fastprep.linkage import blocking, deduplication, parallel
from fastprep.linkage.blocking import find_candidates
from fastprep.linkage.clustering import build_clusters, label_components
from fastprep.linkage.comparison import Level, compare_pairs
from fastprep.linkage.deduplication import LinkageSettings, find_near_duplicates
from fastprep.linkage.dependence import estimate_dependence
from fastprep.linkage.encoding import encode_table


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("José O'Neil", " jose  oneil.", Level.EQUAL),
        ("(555) 010-2233", "5550102233", Level.EQUAL),
        ("Katherine", "Kathreine", Level.ONE_EDIT),
        ("Lee, Ann", "Ann Lee", Level.SAME_WORDS),
        ("Acme Foods", "Acme Foods Limited", Level.SAME_WORDS),
        ("Christopher", "Kristopher", Level.SIMILAR),
        ("12 Main Street", "14 Main Street", Level.ONE_DIGIT),
        ("12 Main Street", "340 Main Street", Level.SIMILAR_DIGITS),
        ("Smith", "Okafor", Level.DIFFERENT),
        ("-5", "5", Level.DIFFERENT),
        ("C#", "C++", Level.DIFFERENT),
        ("北京市朝阳区", "北京市朝陽区", Level.ONE_EDIT),
        ("Ann", None, Level.MISSING),
        (" ", "--", Level.MISSING),
        (1.25, 1.26, Level.DIFFERENT),
        (0.0, -0.0, Level.EQUAL),
        (float("nan"), float("nan"), Level.MISSING),
    ],
)
def test_comparison_level(left, right, expected):
    table = encode_table([pl.Series([left, right])], [], [])
    actual = compare_pairs(table, np.array([0, 1]), np.array([1, 0])).levels
    assert actual.tolist() == [[expected, expected]]


def test_candidate_count_is_linear_in_a_single_block():
    row_count = 5000
    names = pl.select(pl.format("Customer {}", pl.int_range(row_count))).to_series()
    candidates = find_candidates(encode_table([names], [pl.Series(["x"] * row_count)], []))
    assert 0 < len(candidates.left) <= 18 * row_count
    assert (candidates.left < candidates.right).all()
    assert (candidates.large_block_count, candidates.largest_block_size) == (1, row_count)


def test_batches_give_the_same_result_on_any_thread_count(monkeypatch):
    monkeypatch.setattr(parallel, "_ROWS_PER_THREAD", 10)
    monkeypatch.setattr(blocking, "_BATCH_SIZE", 400)
    monkeypatch.setattr(deduplication, "_BATCH_CELL_COUNT", 8000)
    businesses = generate_businesses(1000)
    results = []
    for thread_count in (1, 4):
        with limit_threads(thread_count):
            results.append(find_near_duplicates(businesses, LinkageSettings(("name", "address"))))
    assert results[0].labels.tolist() == results[1].labels.tolist()
    assert results[0].scores.tolist() == results[1].scores.tolist()
    assert compute_pairwise_scores(pl.Series(results[0].labels), businesses[ENTITY])[2] > 0.95


def test_dependence_links_only_derived_columns():
    contacts = generate_contacts(2000).drop(ENTITY)
    table = encode_table(contacts.get_columns(), [], [])
    dependence = estimate_dependence(table, np.random.default_rng(0))
    actual = {
        (contacts.columns[a], contacts.columns[b]) for a, b in np.argwhere(np.triu(dependence))
    }
    assert actual == {("first_name", "email"), ("last_name", "email"), ("city", "postcode")}


@pytest.mark.parametrize("link_count", [0, 100, 500, 3000])
def test_components_agree_with_scipy(link_count):
    left, right = np.random.default_rng(link_count).integers(1000, size=(2, link_count))
    graph = coo_array((np.ones(link_count), (left, right)), shape=(1000, 1000))
    _, components = connected_components(graph, directed=False)
    _, first_indices = np.unique(components, return_index=True)
    assert label_components(left, right, 1000).tolist() == first_indices[components].tolist()


def test_oversized_cluster_is_split_at_its_weakest_link():
    left, right = np.array([0, 1, 2, 3, 4, 6]), np.array([1, 2, 3, 4, 5, 7])
    weights = np.array([9.0, 8, 4, 8, 9, 1])
    clusters = build_clusters(left, right, weights, np.ones(8, bool), max_size=3)
    assert clusters.labels.tolist() == [0, 0, 0, 3, 3, 3, 6, 6]
    assert clusters.is_split.tolist() == [True] * 6 + [False] * 2
