import numpy as np

from stream_linreg.checkpoint.retention import Age, numbers_to_keep

HOUR, DAY = 3600, 86400


def after_forty_days(budget):
    kept = []
    for number, now in enumerate(range(0, 40 * DAY, 1200)):
        kept.append(Age(number, now, 100))
        wanted = numbers_to_keep(kept, budget)
        kept = [checkpoint for checkpoint in kept if checkpoint.number in wanted]
    return [checkpoint.time for checkpoint in kept]


def test_the_last_five_and_48_hours_and_30_days_are_kept():
    end = 40 * DAY
    expected = {*range(end - 6000, end, 1200), *range(end - 48 * HOUR, end, HOUR), *range(10 * DAY, end, DAY)}
    assert set(after_forty_days(budget=10**9)) == expected


def test_a_tight_budget_thins_history_and_keeps_its_span():
    ages = 40 * DAY - np.array(after_forty_days(budget=1000))
    assert len(ages) == 15
    assert np.histogram(ages[:-5], [0, 12 * HOUR, 3 * DAY, 15 * DAY, 31 * DAY])[0].all()


def test_the_recent_ones_stay_whatever_their_size():
    assert numbers_to_keep([Age(n, n * DAY, 10**12) for n in range(8)]) == {3, 4, 5, 6, 7}
