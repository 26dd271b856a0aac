"""Builders of records, for tests of the pure rules."""

from orchestrator.state.records import CallRecord, ObservationSummary, Record

PASSING = ObservationSummary(fingerprint="none")


def build_failing_summary(name):
    return ObservationSummary(1, (name,), name)


def build_armed_record(definition, **fields):
    return Record(
        "Armed",
        "t",
        charges_next_call=True,
        definition=definition,
        observation=build_failing_summary("start"),
        **fields,
    )


def build_iteration_record(finding="", **fields):
    defaults = {"call": CallRecord(), "observation": build_failing_summary(finding), "charges_next_call": False}
    return Record("Iteration", "t", **{**defaults, **fields})
