from fastprep.core.parallel import get_core_count, get_thread_count, limit_threads, map_in_threads


def test_map_preserves_order_and_bounds_pending_items():
    consumed = []

    def generate_items():
        for item in range(50):
            consumed.append(item)
            yield item

    for index, square in enumerate(map_in_threads(lambda item: item**2, generate_items(), 3)):
        assert square == index**2
        assert len(consumed) <= index + 6
    assert len(consumed) == 50


def test_thread_limit_reaches_tasks_and_is_restored():
    with limit_threads(37):
        assert list(map_in_threads(lambda _: get_thread_count(), range(3))) == [37] * 3
    assert get_thread_count() == get_core_count()
