import pytest

from tbdask.pipeline.failures import failure_of


@pytest.mark.parametrize(("text", "shown"), [("No room", ": No room"), ("No room.\n", ": No room"), ("", "")])
def test_an_unexpected_error_ends_in_one_full_stop(text, shown):
    assert failure_of("graph", ValueError(text)).message.startswith(f"Unexpected ValueError{shown}. Please")
