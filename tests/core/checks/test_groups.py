"""Which groups count as unlike the model."""

from sre_core.checks.groups import GroupFit, misspecified

SOUND = GroupFit(misfit=1.0, usual=1.6, p_value=0.5, factor=1.0, is_forced=False)


def said(*fits):
    return " ".join(one.message for one in misspecified(fits, "abc", True))


def test_one_group_of_another_size_needs_a_second_sign_but_most_groups_do_not():
    small = SOUND._replace(factor=1e-3)
    assert said(SOUND, small, SOUND) == ""
    for sign in ({"is_forced": True}, {"misfit": 2.5}):
        assert "the group 'b' are about 1,000 times smaller" in said(SOUND, small._replace(**sign), SOUND)
    assert "most groups are about 1,000 times smaller" in said(small, small, SOUND)
