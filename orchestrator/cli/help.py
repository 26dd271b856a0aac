"""The `--help` layout of `run`: options in sections, with the most common first."""

import click

_PARAMETERS_BY_SECTION = {
    "Common options": ("goal_file", "check", "agent", "max_cost", "cap", "sandbox", "worktree", "dir"),
    "Output and delivery": ("should_finish", "pr", "watch", "base", "forge", "as_json", "notify"),
    "Agent": ("model", "agent_arg", "fallback", "reviewer"),
    "Limits": ("max_tokens", "max_time", "timeout", "no_progress", "quota_wait"),
    "Metric": ("metric", "metric_name", "maximize", "target"),
    "Checks and proof": ("hidden_check", "junit", "allow_failing", "require_proof", "no_proof", "second_opinion"),
    "Files": ("allow_edit", "protect", "allow_commit", "setup", "carry"),
    "Sandbox": ("sandbox_write", "sandbox_hide", "sandbox_network"),
}


class GroupedCommand(click.Command):
    """A command whose `--help` groups its options by `_PARAMETERS_BY_SECTION`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        ungrouped_rows = {param.name: row for param in self.get_params(ctx) if (row := param.get_help_record(ctx))}
        sections = {}
        for heading, names in _PARAMETERS_BY_SECTION.items():
            sections[heading] = [ungrouped_rows.pop(name) for name in names if name in ungrouped_rows]
        sections["Other options"] = list(ungrouped_rows.values())
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
