"""An HTTP client for a forge's API, with pagination and rate-limit handling.

The authorization header is sent only to the origin of the base URL, also after a redirect.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import MaxRetryError

from orchestrator.system.errors import OrchestratorError, SuspendedError
from orchestrator.system.text import to_single_line

REQUEST_TIMEOUT_SECONDS = 60.0
MAX_RETRIES = 4
MAX_RETRY_DELAY_SECONDS = 3700.0  # An hourly rate limit resets within this time.
DEFAULT_RATE_LIMIT_DELAY_SECONDS = 60.0
MAX_REDIRECTS = 4
MAX_PAGES = 200
MAX_LOG_BYTES = 64 * 1024

WaitFunction = Callable[[float, str], None]  # Takes the delay in seconds and the reason for it.


class ApiError(OrchestratorError):
    """The forge responded with the HTTP error code `status`."""

    def __init__(self, status: int, message: str) -> None:
        if status in (401, 403, 404):
            hint = "check that the token is valid, and has write access to this repository."
        else:
            hint = "run the same command again."
        super().__init__(message, hint)
        self.status = status


class HttpClient:
    """Send requests under `base_url` with `auth_header`, a name and a value. Call `wait` to sleep before a retry."""

    def __init__(self, base_url: str, auth_header: tuple[str, str], wait: WaitFunction) -> None:
        self._base_url = base_url
        self._auth_header = auth_header
        self._retry = _ForgeRetry(wait=wait, total=MAX_RETRIES, connect=0, read=False, other=0, raise_on_status=False)

    def request_json(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """Send `body` as JSON to `path`, which may be a full URL, and return the parsed response."""
        return _parse_json(self._send_request(method, path, body))

    def iter_items(self, path: str, key: str | None = None) -> Iterator[Any]:
        """Yield the items of a paginated list. Each page is the list itself, or holds it under `key`."""
        page_url = path
        for _ in range(MAX_PAGES):
            response = self._send_request("GET", page_url)
            page = _parse_json(response)
            items = page[key] if key else page
            yield from items or ()
            if "next" not in response.links:
                return
            page_url = response.links["next"]["url"]

    def fetch_log(self, path: str) -> str:
        """Return the last `MAX_LOG_BYTES` of the log at `path`, or an empty string if it is unavailable."""
        tail = b""
        try:
            for chunk in self._send_request("GET", path).iter_content(MAX_LOG_BYTES):
                tail = (tail + chunk)[-MAX_LOG_BYTES:]
        except (OrchestratorError, requests.RequestException):
            return ""
        return tail.decode(errors="replace")

    def _send_request(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> requests.Response:
        url = path if "://" in path else self._base_url + path
        response = self._send_with_retries(method, url, body)
        # requests would turn a redirected POST into a GET, and forward GitLab's PRIVATE-TOKEN header to any host.
        for _ in range(MAX_REDIRECTS):
            if not response.is_redirect:
                break
            url = urljoin(url, response.headers["Location"])
            response = self._send_with_retries(method, url, body)
        if response.ok and not response.is_redirect:
            return response

        token = self._auth_header[1].split()[-1]
        detail = to_single_line(response.text.replace(token, "[token]"), 300)
        message = f"the forge returned HTTP {response.status_code} for {method} {urlsplit(url).path}: {detail}"
        raise ApiError(response.status_code, message)

    def _send_with_retries(self, method: str, url: str, body: Mapping[str, Any] | None) -> requests.Response:
        with requests.Session() as session:
            for prefix in ("http://", "https://"):
                session.mount(prefix, HTTPAdapter(max_retries=self._retry))
            try:
                return session.request(
                    method,
                    url,
                    json=body,
                    auth=self._add_auth_header,
                    timeout=REQUEST_TIMEOUT_SECONDS,
                    allow_redirects=False,
                    stream=True,
                )
            except requests.RequestException as error:
                message = f"{urlsplit(url).netloc} cannot be reached ({type(error).__name__})."
                raise SuspendedError(message, "check the connection, then run the same command again.") from None

    def _add_auth_header(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if _get_origin(request.url or "") == _get_origin(self._base_url):
            request.headers.update([self._auth_header])
        return request


class _ForgeRetry(Retry):
    """Retry any request that was rate-limited, and a GET after a server error.

    Other requests may have taken effect despite a server error, so a retry could duplicate them.
    """

    def __init__(self, *, wait: WaitFunction, **options: Any) -> None:
        super().__init__(**options)
        self._wait = wait

    def new(self, **options: Any) -> Self:
        return super().new(wait=self._wait, **options)

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        return status_code in (403, 429) or (status_code >= 500 and method == "GET")

    def increment(self, method: str | None = None, url: str | None = None, *args: Any, **kwargs: Any) -> Self:
        # Only its headers tell a rate-limited 403 from a denied one, and `is_retry` does not receive them.
        response = kwargs.get("response")
        if response is not None and response.status == 403 and not _is_rate_limited(response):
            raise MaxRetryError(kwargs["_pool"], url or "")  # urllib3 then returns the response.
        return super().increment(method, url, *args, **kwargs)

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        assert response is not None, "connection errors are not retried"
        delay = _get_rate_limit_delay(response) if _is_rate_limited(response) else 2.0 ** (len(self.history) - 1)
        if delay > MAX_RETRY_DELAY_SECONDS:
            raise SuspendedError(f"the forge's rate limit resets in {delay / 60:.0f} minutes.", "try again later.")
        self._wait(delay, f"The forge returned HTTP {response.status}")


def _is_rate_limited(response: BaseHTTPResponse) -> bool:
    headers = response.headers
    is_exhausted = "0" in (headers.get("X-RateLimit-Remaining"), headers.get("RateLimit-Remaining"))
    return response.status == 429 or (response.status == 403 and (is_exhausted or "Retry-After" in headers))


def _get_rate_limit_delay(response: BaseHTTPResponse) -> float:
    retry_after = response.headers.get("Retry-After", "")
    if retry_after.isdigit():
        return float(retry_after)
    reset_time = response.headers.get("X-RateLimit-Reset") or response.headers.get("RateLimit-Reset", "")
    if reset_time.isdigit():
        return max(1.0, int(reset_time) - time.time())
    return DEFAULT_RATE_LIMIT_DELAY_SECONDS


def _get_origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc


def _parse_json(response: requests.Response) -> Any:
    try:
        return response.json()
    except ValueError as error:
        raise OrchestratorError(
            f"the forge's response for {urlsplit(response.url).path} is not JSON.",
            "check the remote's URL and the `forge` setting.",
        ) from error
