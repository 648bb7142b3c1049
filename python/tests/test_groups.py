"""Windows, groups and shifts give what pandas gives on the pooled data."""

import numpy as np
import pandas as pd
import pytest

import fedmat

RNG = np.random.default_rng(5)
CELLS = RNG.normal(size=(400, 3))
GAPPED = np.where(RNG.random(CELLS.shape) < 0.03, np.nan, CELLS)
KEYS = {
    "ascending": np.sort(RNG.integers(-3, 20, 400)).astype(float),
    "together": np.repeat(RNG.permutation(8) / 4, 50),
    "one": np.ones(400),
    "scattered": np.where(RNG.random(400) < 0.05, np.nan, RNG.integers(0, 6, 400)),
    "broken by a gap": np.where(np.arange(400) == 30, np.nan, np.arange(400) // 100),
}


@pytest.fixture(params=[("cpu", []), ("cpu", [130, 133, 301]), ("gpu", [130, 133, 301])], ids=str)
def spread(request):
    device, cuts = request.param
    data = {"cells": CELLS, "gapped": GAPPED} | {name: keys[:, None] for name, keys in KEYS.items()}
    sites = {f"s{at}": {name: np.split(cells, cuts)[at] for name, cells in data.items()} for at in range(len(cuts) + 1)}
    try:
        session = fedmat.Session(sites, release="rows", device=device)
    except fedmat.FedmatError as error:
        pytest.skip(str(error))
    with session:
        yield lambda name: session.federated([f"{site}/{name}" for site in sites])


def check(ours, theirs):
    np.testing.assert_allclose(ours.to_numpy(), theirs.to_numpy(), rtol=1e-10, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_windows_and_shifts(spread):
    x, frame = spread("gapped"), pd.DataFrame(GAPPED)
    for window in [1, 2, 7, 33, 150, 401]:
        for name in ["sum", "mean", "min", "max"]:
            check(getattr(x.rolling(window), name)(), getattr(frame.rolling(window), name)())
    for periods in [0, 1, -2, 140, 999]:
        check(x.shift(periods), frame.shift(periods))
    check(x[:, 0].rolling(5).sum(), frame[0].rolling(5).sum())
    assert x.rolling(9).max().pieces == x.shift(2).pieces == x.pieces


@pytest.mark.filterwarnings("ignore:this collects")
@pytest.mark.parametrize("keys", KEYS)
def test_groups(spread, keys):
    for name, cells in [("cells", CELLS), ("gapped", GAPPED)]:
        ours, theirs = spread(name).groupby(spread(keys)), pd.DataFrame(cells).groupby(KEYS[keys])
        for method in [
            "cumsum",
            "cumprod",
            "cummin",
            "cummax",
            "size",
            "count",
            "sum",
            "mean",
            "min",
            "max",
            "var",
            "std",
        ]:
            check(getattr(ours, method)(), getattr(theirs, method)())
        check(ours.cumsum(skipna=False), theirs.cumsum(skipna=False))
        assert list(ours.keys) == list(theirs.size().index)
    check(spread("cells")[:, 1].groupby(spread(keys)).mean(), pd.Series(CELLS[:, 1]).groupby(KEYS[keys]).mean())


@pytest.mark.filterwarnings("error")
def test_a_scan_of_groups_that_lie_together_stays_at_the_sites(spread):
    x = spread("cells")
    assert x.groupby(spread("together")).cumsum().pieces == x.pieces


def test_statistics_of_large_groups_pass_at_summaries():
    keys = np.tile([2.0, 5.0, 7.0, 5.0], 100)
    sites = {"a": {"x": CELLS[:200], "k": keys[:200]}, "b": {"x": CELLS[200:], "k": keys[200:]}}
    with fedmat.Session(sites, device="cpu") as session:
        ours = session.federated(["a/x", "b/x"]).groupby(session.federated(["a/k", "b/k"]))
        check(ours.std(), pd.DataFrame(CELLS).groupby(keys).std())
        with pytest.raises(fedmat.RefusedError):
            ours.max().to_numpy()


def in_the_last_group(values):
    """Normal draws in groups 0 and 1, and `values` for the 40 records of group 2."""
    return np.column_stack([np.repeat([0.0, 1.0, 2.0], 40), np.append(CELLS[:80, 0] * 50, values)])


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ([61.2] + [np.nan] * 39, "rule 5: in one group"),
        ([61.2, -40, 55, 58] + [0] * 36, "rule 5: in one group"),
        ([0, 0] + [1] * 38, "rule 5: in one group"),
        ([61.2, *np.linspace(0.001, 0.002, 39)], "rule 9: .* in one group"),
    ],
)
def test_no_sum_by_group_shows_a_few_records_at_summaries(values, rule):
    with fedmat.Session({"a": {"x": in_the_last_group(values)}}, device="cpu") as session:
        x = session.federated("a/x")
        keys, filled = x[:, 0], np.where(np.isnan(x[:, 1]), 0, x[:, 1])
        by_columns = "R = table(1 + (g == 1), 1 + (g == 2), w, 2, 2)"
        for sums in [
            lambda: x[:, 1].groupby(keys).mean(),
            lambda: np.bincount(keys, weights=filled),
            lambda: np.histogram(keys, [0, 1, 2, 3], weights=filled)[0],
            lambda: session.run(by_columns, inputs={"g": keys, "w": filled}, outputs=["R"])["R"],
        ]:
            with pytest.raises(fedmat.RefusedError, match=rule):
                sums().to_numpy()
        # The group may be left out of the table.
        two = session.run("R = table(1 + 0 * g, g + 1, w, 1, 2)", inputs={"g": keys, "w": filled}, outputs=["R"])["R"]
        np.testing.assert_allclose(two.to_numpy()[0], CELLS[:80, 0].reshape(2, 40).sum(axis=1) * 50)


def test_one_missing_value_or_key_is_no_small_group():
    cells = in_the_last_group([np.nan, *CELLS[1:40, 1]])
    cells[3, 0] = np.nan
    with fedmat.Session({"a": {"x": cells}}, device="cpu") as session:
        x = session.federated("a/x")
        ours, theirs = x[:, 1].groupby(x[:, 0]), pd.Series(cells[:, 1]).groupby(cells[:, 0])
        for method in ["size", "count", "mean", "std"]:
            check(getattr(ours, method)(), getattr(theirs, method)())
        edges = [-1000, 0, 1000]
        assert list(np.histogram(x[:, 1], edges)[0].to_numpy()) == list(np.histogram(cells[:, 1], edges)[0])


def test_groups_of_more_records_than_one_task_takes():
    keys, cells = RNG.integers(1, 8, 300_001).astype(float), RNG.normal(size=(300_001, 2))
    with fedmat.Session({"a": {"x": cells, "k": keys}}, release="rows", device="cpu") as session:
        ours, theirs = session.federated("a/x").groupby(session.federated("a/k")), pd.DataFrame(cells).groupby(keys)
        for method in ["size", "sum", "min"]:
            check(getattr(ours, method)(), getattr(theirs, method)())


@pytest.mark.filterwarnings("ignore:this collects")
@pytest.mark.parametrize("by", ["ward", "floor"])
def test_a_frame_keeps_its_labels(by):
    random = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "ward": random.choice(["west", "East", "10", "9", None], 600),
            "floor": random.choice([-1.0, 2.0, 10.0, np.nan], 600),
            "age": np.where(random.random(600) < 0.1, np.nan, random.normal(60, 9, 600)),
            "dose": random.uniform(0.5, 1.5, 600),
        }
    )
    sites = {"a": {"t": table[:250].query("ward != 'East'")}, "b": {"t": table[250:]}}
    theirs = pd.concat([site["t"] for site in sites.values()]).groupby(by)
    with fedmat.Session(sites, release="summaries") as session:
        ours = session.federated_frame(["a/t", "b/t"]).groupby(by)
        pd.testing.assert_frame_equal(ours.mean(), theirs.mean(numeric_only=True), check_index_type=False)
    with fedmat.Session(sites, release="rows") as session:
        ours = session.federated_frame(["a/t", "b/t"]).groupby(by)
        for name in "count", "sum", "min", "max", "var", "std":
            pd.testing.assert_series_equal(getattr(ours["age"], name)(), getattr(theirs["age"], name)())
        assert ours.size().to_dict() == theirs.size().to_dict()
        for name in "cumsum", "cumprod", "cummin", "cummax":
            check(getattr(ours["dose"], name)(), getattr(theirs["dose"], name)())
        running = ours[["dose", "age"]].cumsum()
        assert running.columns == ["dose", "age"]
        check(running.to_matrix(), theirs[["dose", "age"]].cumsum())
