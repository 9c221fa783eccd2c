import pytest

from mdpspec import SpecError, raise_limits
from mdpspec.support.limits import limit, limits_in_force


def test_only_the_limit_on_work_goes_past_32_bits():
    with raise_limits(work=1e15), raise_limits(**limits_in_force()):
        assert limit("work") == 10**15
    with pytest.raises(SpecError, match="from 1 to 2,147,483,646"), raise_limits(states=1e15):
        pass


def test_an_unknown_limit_is_answered_with_all_the_known_ones():
    with pytest.raises(SpecError, match=r"source.*work or backups"), raise_limits(x=1):
        pass
