"""A row of totals is known by its sums."""

import os
import threading

import numpy as np
import pytest

from stream_linreg.formats.text.csv.totals import TOTALS_ROW
from tests.support.decoding import drain, open_source


def table(count, seed=0):
    km = np.random.default_rng(seed).uniform(1, 50, count)
    return "shop,km,y\n" + "".join(f"s{i % 9},{a:.2f},{3 * a + 50:.2f}\n" for i, a in enumerate(km)), km


def rejects(text, tmp_path, via="file"):
    if via == "file":
        (tmp_path / "a.csv").write_text(text)
        events = drain(open_source(tmp_path / "a.csv"))[0]
    else:
        os.mkfifo(tmp_path / "a.csv")
        threading.Thread(target=(tmp_path / "a.csv").write_text, args=(text,), daemon=True).start()
        events = drain(open_source(tmp_path / "a.csv"))[0]
    return [index for index, event in enumerate(events) if event == TOTALS_ROW]


@pytest.mark.parametrize("via", ["file", "pipe"])
@pytest.mark.parametrize("count", [4, 500, 200_000])
@pytest.mark.parametrize(
    "footer",
    [
        "合計,{km:.2f},{y:.2f}\n",
        ",,{y:.2f}",
        "Итого,{mean:.2f},{y:.2f}\n",
        "Somme,{km:.1f},{y:.0f}\n\nSource : INSEE\n",
    ],
)
def test_whatever_its_label_and_the_tables_length(tmp_path, count, footer, via):
    text, km = table(count)
    footer = footer.format(km=km.sum(), y=(3 * km + 50).sum(), mean=km.mean())
    assert rejects(text + footer, tmp_path, via) == [count]


def test_one_sum_beside_a_cell_that_was_lost_and_a_second_row_of_totals(tmp_path):
    text, km = table(12)
    footer = f"Gesamt,{km.sum() + 5:.2f},{(3 * km + 50).sum():.2f}\nTotal,1,1\n"
    assert rejects(text + footer, tmp_path) == [12, 13]


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n0,0\n0,0\n0,0\n0,0\n0,0\n",
        "x,y\n" + "".join(f"{k},{2**k}\n" for k in range(20)),
        "x,y\n5,1\n7,2\n9,3\n4,6\n",
        table(100_000)[0] + "s1,900,2750\n",
        table(100_000)[0] + "s1,7.5,12000000\n",
    ],
    ids=["a line", "zeros", "doubling", "one sum by chance", "a far row", "a far target"],
)
def test_an_ordinary_last_row_is_kept(tmp_path, text):
    assert rejects(text, tmp_path) == []
