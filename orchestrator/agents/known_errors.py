"""The error messages of agent programs and their APIs. To recognize a new message, add an entry to `KNOWN_ERRORS`.

Each entry has a real message as its `example`, which a test matches against it. The examples for Codex and Gemini CLI
come from those programs, and the others from public reports. The first matching entry determines the outcome.
"""

from typing import NamedTuple

from orchestrator.state.records import CallOutcome


class KnownError(NamedTuple):
    outcome: CallOutcome
    pattern: str
    example: str
    is_api_only: bool = False  # In an arbitrary command's output, the message could describe the code under test.


def _define_permanent(pattern: str, example: str, *, is_api_only: bool = False) -> KnownError:
    return KnownError("unavailable", pattern, example, is_api_only)


def _define_temporary(pattern: str, example: str, *, is_api_only: bool = False) -> KnownError:
    return KnownError("quota", pattern, example, is_api_only)


KNOWN_ERRORS = (
    # Authentication.
    _define_permanent(r"not logged in|please run /login|authentication required", "Not logged in · Please run /login"),
    _define_permanent(r"(invalid|incorrect).{0,12}api.?key", "Incorrect API key provided"),
    _define_permanent(r"api.?key.{0,20}(invalid|not valid|missing)", "API key not valid. Please pass a valid API key."),
    _define_permanent(r"(oauth|access) token (has )?(expired|revoked|could not)", "OAuth token has expired."),
    # Billing.
    _define_permanent(r"credit balance is too low", "Your credit balance is too low to access the Anthropic API."),
    _define_permanent(
        r"\binsufficient[ _](quota|balance|credits?|funds)", "Insufficient balance or no resource package."
    ),
    _define_permanent(
        r"out of credits|requires more credits|credits are depleted", "Your workspace is out of credits."
    ),
    _define_permanent(r"hit your spend cap|billing.hard.limit", "You hit your spend cap set in your workspace."),
    _define_permanent(r"quota exceeded\. check your plan", "Quota exceeded. Check your plan and billing details."),
    # Account status and subscription plan.
    _define_permanent(
        r"\b(account|organi[sz]ation|allocation) (has been|is|was) (disabled|deactivated|suspended)",
        "Your usage allocation has been disabled by your admin",
    ),
    _define_permanent(
        r"(extra usage|usage credits?) (is |are )?required", "Extra usage is required for long context requests."
    ),
    _define_permanent(r"with your \w+ plan, upgrade", "To use Codex with your ChatGPT plan, upgrade to Plus."),
    _define_permanent(
        r"not (available|supported|included) (with|on|in|for|when using) .{0,40}\b(plan|subscription|account)",
        "Claude Opus is not available with the Claude Pro plan.",
    ),
    # Rate limits and quotas.
    _define_temporary(
        r"\brate[ _]limit(ed\b|[ _](exceeded|reached|error))|\btoo many requests", "429 Too Many Requests"
    ),
    _define_temporary(r"\busage limit|\b(hit|reached) your.{0,20}limit", "You've hit your usage limit."),
    _define_temporary(
        r"\b(weekly|session|daily|monthly|\d+.hour|opus|sonnet) limit reached", "Weekly limit reached · resets 3pm"
    ),
    _define_temporary(r"\blimit reached\W+resets|out of extra usage", "You're out of extra usage · resets 3pm"),
    _define_temporary(r"exhausted your .{0,12}(quota|capacity)", "You have exhausted your daily quota on this model."),
    _define_temporary(
        r"\bquota.{0,20}(exceeded|exhausted)|\bresource.exhausted", "Quota exceeded for quota metric 'Requests'"
    ),
    _define_temporary(r"\boverloaded_error|\bapi.{0,12}overloaded", "API Error: Overloaded"),
    # Network and server errors.
    _define_temporary(r"unable to connect to api", "API Error: Unable to connect to API (ECONNRESET)"),
    _define_permanent(
        r"authentication.?(error|failed)|\bunauthori[sz]ed\b|\bunauthenticated\b",
        "unexpected status 401 Unauthorized",
        is_api_only=True,
    ),
    _define_temporary(
        r"\bE(CONN(RESET|REFUSED|ABORTED)|TIMEDOUT|NOTFOUND|AI_AGAIN|(NET|HOST)UNREACH)\b|fetch failed|socket hang up"
        r"|connection.?(error|failed|reset|closed|lost)|request timed out|socket connection was closed"
        r"|stream (disconnected|idle timeout|broke)|error sending request|network (error|is unreachable)",
        "stream disconnected before completion: error sending request",
        is_api_only=True,
    ),
    _define_temporary(
        r"rate.?limit|overloaded|high demand|at capacity|internal.?server.?error|service.?unavailable|bad gateway",
        "Selected model is at capacity. Please try a different model.",
        is_api_only=True,
    ),
)
