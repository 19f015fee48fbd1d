"""What a run left in OUT, read from the files as another program would. OUT is a `Place`."""

import io

import pandas as pd

from tbdask.store.stages import STAGES


def tables(out):
    """Every CSV file, and every scan's part of every Parquet table, by name."""
    files = {name: (out / name).read() for name in out.names() if _is_table(name)}
    return {name: _frame(name, content) for name, content in files.items()}


def assert_same_tables(out, reference):
    found, expected = tables(out), tables(reference)
    assert expected, f"{reference} has no tables"
    assert found.keys() == expected.keys(), f"Only one of the two has {sorted(found.keys() ^ expected.keys())}"
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name], table, check_exact=True, obj=name)


def assert_nothing_half_written(out, reference):
    """Of a run that stopped early: no scan has failed, and what is on show is as in the finished `reference`."""
    found, expected, status = tables(out), tables(reference), statuses(out)
    assert set(status.values()) <= {"done", "waiting"}, status
    for name, table in expected.items():
        if name.endswith(".parquet") and (name in found or status[table["scan"][0]] == "done"):
            pd.testing.assert_frame_equal(found[name], table, check_exact=True, obj=name)


def assert_same_volumes(out, reference):
    found, expected = (out / "volumes").contents(), (reference / "volumes").contents()
    assert expected, f"{reference} has no volumes"
    differing = [name for name in found.keys() | expected.keys() if found.get(name) != expected.get(name)]
    assert not differing, f"These differ: {differing}"


def scans(out):
    """scans.csv, by scan."""
    return _frame("scans.csv", (out / "scans.csv").read()).set_index("scan")


def statuses(out):
    return scans(out)["status"].to_dict()


def records(out):
    """The record of each finished stage, by (stage, scan). It holds the time taken, so no two tries give the same."""
    return {
        (stage.name, name.removesuffix(".json")): content
        for stage in STAGES
        for name, content in (out / "state" / stage.name).contents().items()
        if not name.startswith(".")
    }


def redone(out, before):
    """Of the stages that had finished `before`, those that have been done again, or have gone."""
    after = records(out)
    return {stage for stage, record in before.items() if after.get(stage) != record}


def _is_table(name):
    hidden = name.rpartition("/")[2].startswith(".")
    return not hidden and (name.startswith("tables/") or ("/" not in name and name.endswith(".csv")))


def _frame(name, content):
    if name.endswith(".csv"):
        return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)  # as text, to the last digit
    return pd.read_parquet(io.BytesIO(content))
