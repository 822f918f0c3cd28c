from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from dagyard_core.admission import Candidate, Limits, Seat, Usage, admit, obstacle


def waiting(count, *, first=0, organization=1, project=1, run=1, priority=1, pool=-1, active=99, per_run=False):
    seat, limits = Seat(organization, project, project, run, "pool", 1), Limits(32, active, per_run, pool)
    return [Candidate(first + number, priority, seat, limits) for number in range(count)]


def test_organizations_share_slots_evenly_whatever_their_priorities():
    crowd = waiting(100, priority=1000) + waiting(100, first=100, organization=2, project=2, run=2)
    assert Counter(each.seat.organization for each in admit(crowd, Usage(), 10)) == {1: 5, 2: 5}


def test_the_organization_that_runs_least_goes_first():
    busy = Usage([Seat(1, 1, 1, 1, "pool", 1)] * 5)
    crowd = waiting(9) + waiting(9, first=9, organization=2, project=2, run=2)
    assert [each.seat.organization for each in admit(crowd, busy, 5)] == [2] * 5


def test_projects_share_their_organizations_slots():
    crowd = waiting(100) + waiting(100, first=100, project=2, run=2)
    assert Counter(each.seat.project for each in admit(crowd, Usage(), 99)) == {1: 16, 2: 16}


def test_within_a_project_priority_comes_first_and_then_age():
    crowd = waiting(2, first=5) + waiting(1, first=9, priority=2) + waiting(1, first=1, run=2)
    assert [each.pk for each in admit(crowd, Usage(), 9)] == [9, 5, 6, 1]


def test_max_active_tasks_counts_over_the_dag_or_in_each_run():
    for per_run, expected in ((False, 2), (True, 4)):
        crowd = waiting(5, active=2, per_run=per_run) + waiting(5, first=5, run=2, active=2, per_run=per_run)
        assert len(admit(crowd, Usage(), 99)) == expected


@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 40), st.sampled_from([None, -1, 0, 3])), max_size=5),
    st.integers(0, 80),
)
def test_no_limit_is_passed_and_whatever_waits_has_a_reason(projects, slots):
    crowd = []
    for project, (organization, count, pool) in enumerate(projects):
        crowd += waiting(
            count, first=len(crowd), organization=organization, project=project, run=project, pool=pool, active=20
        )
    admitted = admit(crowd, usage := Usage(), slots)
    assert len(admitted) <= slots
    for each in admitted:
        assert usage.organizations[each.seat.organization] <= 32
        assert usage.dags[each.seat.dag] <= 20
        assert each.limits.pool == -1 or usage.pools[each.seat.project, "pool"] <= each.limits.pool
    assert len(admitted) == slots or all(obstacle(each, usage) for each in set(crowd) - set(admitted))


def test_the_last_slots_are_kept_for_organizations_that_run_nothing():
    busy, crowd = (
        Usage([Seat(1, 1, 1, 1, "pool", 1)]),
        waiting(9) + waiting(9, first=9, organization=2, project=2, run=2),
    )
    assert [each.seat.organization for each in admit(crowd, busy, 2, reserve=2)] == [2]
