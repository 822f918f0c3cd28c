import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagyard_core.retries import LONGEST_BACKOFF, retry_delay, state_after_failure
from dagyard_core.spec import TaskSpec


@pytest.mark.parametrize(
    ("try_number", "max_tries", "expected"), [(1, 0, "failed"), (2, 2, "up_for_retry"), (3, 2, "failed")]
)
def test_state_after_failure(try_number, max_tries, expected):
    assert state_after_failure(try_number=try_number, max_tries=max_tries) == expected


def test_the_delay_is_fixed_without_back_off():
    assert retry_delay(TaskSpec("t", retry_delay=7), 5, seed="") == 7


@given(st.integers(1, 8), st.text(alphabet="0123456789"))
def test_back_off_doubles_with_up_to_as_much_again_of_jitter(try_number, seed):
    least = 10 * 2 ** (try_number - 1)
    assert least <= retry_delay(TaskSpec("t", retry_delay=10, retry_backoff=2), try_number, seed=seed) < 2 * least


def test_back_off_is_capped():
    assert retry_delay(TaskSpec("t", retry_backoff=2, max_retry_delay=400), 9, seed="") == 400
    assert retry_delay(TaskSpec("t", retry_backoff=2), 100_000, seed="") == LONGEST_BACKOFF
