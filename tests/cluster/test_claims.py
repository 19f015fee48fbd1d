"""One run at a time in an OUT. test_kills.py shows that a dead run blocks no other."""

import pytest

from tests.rig.gate import STAGE
from tests.rig.namespaces import on_host
from tests.rig.outputs import assert_same_tables, records


@pytest.mark.parametrize("out", ["disk", "s3"], indirect=True)
def test_a_busy_out_is_refused_on_any_host(run, gate, out, trio_reference):
    gate.hold("s2")
    gate.wait(first := run(out))
    for second in [run(out), run(out, under=on_host("elsewhere"))]:
        assert f"Another run is writing to {out}" in second.finish(2)
    gate.open()
    first.finish()
    assert_same_tables(out, trio_reference)


def test_a_run_that_has_lost_its_claim_stops_writing(run, gate, out):
    gate.hold()
    gate.wait(running := run(out))
    for name in (out / ".claims").names():
        if name.endswith(".json"):
            (out / ".claims" / name).delete()
    gate.open()
    assert "no longer holds" in running.finish(3)
    assert STAGE not in {stage for stage, _ in records(out)}
