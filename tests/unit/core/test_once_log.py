from sluice_core.once_log import OnceLog


def test_a_warning_is_given_once_for_each_subject_whatever_its_figures(caplog):
    log = OnceLog()
    for table, steps in [("a", 1), ("a", 2), ("b", 3)]:
        log.warn("%s has %d steps.", table, steps, about=table)
        log.warn("Some table has %d steps.", steps)
    assert caplog.messages == ["a has 1 steps.", "Some table has 1 steps.", "b has 3 steps."]
