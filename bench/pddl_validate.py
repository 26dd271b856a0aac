"""A plan validator that runs in unified-planning's environment.

It reads a JSON list of `[domain file, problem file, plans]` from stdin, and prints a boolean for each entry.
"""

import json
import sys

from unified_planning.engines import SequentialPlanValidator, ValidationResultStatus
from unified_planning.io import PDDLReader


def validate_plans(domain_file: str, problem_file: str, plans: list[list[str]]) -> bool:
    reader = PDDLReader()
    problem = reader.parse_problem(domain_file, problem_file)
    parsed_plans = (reader.parse_plan_string(problem, "\n".join(f"({step})" for step in plan)) for plan in plans)
    return all(
        SequentialPlanValidator().validate(problem, plan).status is ValidationResultStatus.VALID
        for plan in parsed_plans
    )


if __name__ == "__main__":
    json.dump([validate_plans(*case) for case in json.load(sys.stdin)], sys.stdout)
