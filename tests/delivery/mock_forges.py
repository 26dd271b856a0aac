"""Mock GitHub and GitLab servers on loopback, written from their API references. Git uses a local bare repository.

Each mock returns one item per page, rate-limits its first request, and serves job logs from a second origin.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.project import Project

TOKEN = "forge-token-0123456789"
WRITER = "writer"
READER = "reader"  # A user without write access.


class _Handler(BaseHTTPRequestHandler):
    def send_mock_response(self):
        length = int(self.headers.get("Content-Length") or 0)
        status, body, headers = self.server.handle_mock_request(self, json.loads(self.rfile.read(length) or "{}"))
        content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_PUT = send_mock_response

    def log_message(self, *_):
        pass


def _start_server(handler):
    """Serve `handler`, which takes a request and its JSON body, and returns `(status, body, headers)`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.handle_mock_request = handler
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


class MockForge:
    """The state and request dispatch of a mock. The constructor makes it the `origin` of `project`."""

    token = TOKEN

    def __init__(self, project):
        self.api_server = _start_server(self._handle_api_request)
        self._log_server = _start_server(self._handle_log_request)
        self.stored_pull_requests = []  # Dicts with the keys title, body, draft and branch.
        self.has_leaked_token = False
        self._ci_results = {}  # By commit: the job's log if it failed, and otherwise None.
        self._comments = []  # Pairs of author and text.
        self._is_rate_limited = True
        project.git("clone", "--quiet", "--bare", ".", "../remote.git")
        self.bare_repo = Project(project.external_directory / "remote.git", project.external_directory)
        self.colleague_clone_url = str(self.bare_repo.root)
        url = f"{self.api_server.url}/team/app.git"
        project.git("remote", "add", "origin", url)
        project.git("config", f"url.{self.bare_repo.root}.insteadOf", url)

    def close(self):
        for server in (self.api_server, self._log_server):
            server.shutdown()
            server.server_close()

    def list_pull_requests(self):
        return [
            {**item, "commit": self.bare_repo.git("rev-parse", item["branch"])} for item in self.stored_pull_requests
        ]

    def set_ci_result(self, commit, failure_log=None):
        self._ci_results[commit] = failure_log

    def add_comment(self, author, text):
        self._comments.append((author, text))

    def _handle_log_request(self, request, _):
        self.has_leaked_token |= TOKEN in str(request.headers)
        return 200, self._ci_results[request.path.strip("/")], {}

    def _handle_api_request(self, request, body):
        header_name, expected_value = self.auth_header
        if request.headers.get(header_name) != expected_value:
            return 401, {"message": "Bad credentials"}, {}
        if self._is_rate_limited:
            self._is_rate_limited = False
            return self.rate_limit_status, {"message": "rate limit"}, {"Retry-After": 0}
        url = urlsplit(request.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        for pattern, handler in self.get_routes():
            if match := re.fullmatch(pattern, f"{request.command} {url.path.removeprefix(self.path_prefix)}"):
                result = handler(*match.groups(), **query, **body)
                return self._build_response(result, url, int(query.get("page", 1)))
        return 404, {"message": "Not Found"}, {}

    def _build_response(self, result, url, page):
        """Paginate a route's `result` if it is or holds a list. A tuple is already a complete response."""
        if isinstance(result, tuple):
            return result
        list_key = None
        if isinstance(result, dict):
            list_key = next((key for key in ("check_runs", "statuses") if key in result), None)
            if list_key is None:
                return 200, result, {}
        items = result[list_key] if list_key else result
        headers = {}
        if page < len(items):
            query = re.sub(r"&page=\d+", "", url.query)
            headers["Link"] = f'<{self.api_server.url}{url.path}?{query}&page={page + 1}>; rel="next"'
        page_items = items[page - 1 : page]
        return 200, {list_key: page_items} if list_key else page_items, headers

    def _redirect_to_log(self, commit):
        return 302, "", {"Location": f"{self._log_server.url}/{commit}"}


class GitHub(MockForge):
    kind = "github"
    token_variable = "GH_TOKEN"
    rate_limit_status = 403
    path_prefix = "/api/v3/repos/team/app"
    auth_header = ("Authorization", f"Bearer {TOKEN}")

    def get_routes(self):
        return [
            ("GET /pulls", self._find_pull_requests),
            ("POST /pulls", self._open_pull_request),
            ("PATCH /pulls/1", self._update_pull_request),
            ("POST /api/graphql", self._set_draft_status),
            (r"GET /commits/(\w+)/check-runs", self._list_check_runs),
            (r"GET /commits/\w+/status", lambda **_: {"state": "pending", "statuses": []}),
            (r"GET /actions/jobs/(\w+)/logs", self._redirect_to_log),
            ("GET /issues/1/comments", self._list_comments),
            ("GET /pulls/1/(?:reviews|comments)", lambda **_: []),
            (r"GET /collaborators/(\w+)/permission", self._get_permission),
        ]

    def _serialize_pull_request(self, pull_request):
        return {**pull_request, "number": 1, "node_id": "PR_1", "html_url": f"{self.api_server.url}/team/app/pull/1"}

    def _find_pull_requests(self, head, **_):
        return [
            self._serialize_pull_request(item) for item in self.stored_pull_requests if head == f"team:{item['branch']}"
        ]

    def _open_pull_request(self, head, base, title, body, draft=False):
        assert base == "main"
        self.stored_pull_requests.append({"branch": head, "title": title, "body": body, "draft": draft})
        return 201, self._serialize_pull_request(self.stored_pull_requests[-1]), {}

    def _update_pull_request(self, body):
        self.stored_pull_requests[0]["body"] = body
        return {}

    def _set_draft_status(self, query, variables):
        assert variables == {"id": "PR_1"}
        self.stored_pull_requests[0]["draft"] = "markPullRequestReadyForReview" not in query
        return {"data": {}}

    def _list_check_runs(self, commit, **_):
        if commit not in self._ci_results:
            return {"check_runs": []}
        conclusions = {"lint": "success", "tests": "failure" if self._ci_results[commit] else "success"}
        check_runs = [
            {"id": commit, "name": name, "status": "completed", "conclusion": conclusion}
            for name, conclusion in conclusions.items()
        ]
        return {"check_runs": check_runs}

    def _list_comments(self, **_):
        return [
            {"id": index, "user": {"login": author}, "body": text}
            for index, (author, text) in enumerate(self._comments)
        ]

    def _get_permission(self, user):
        return {"permission": "write" if user == WRITER else "read"}


class GitLab(MockForge):
    kind = "gitlab"
    token_variable = "GITLAB_TOKEN"
    rate_limit_status = 429
    path_prefix = "/api/v4/projects/team%2Fapp"
    auth_header = ("PRIVATE-TOKEN", TOKEN)

    def get_routes(self):
        return [
            ("GET /merge_requests", self._find_merge_requests),
            ("POST /merge_requests", self._open_merge_request),
            ("PUT /merge_requests/1", self._update_merge_request),
            ("GET /merge_requests/1/pipelines", self._list_pipelines),
            (r"GET /pipelines/(\d+)/jobs", self._list_jobs),
            (r"GET /pipelines/\d+/bridges", lambda **_: []),
            (r"GET /jobs/(\w+)/trace", self._redirect_to_log),
            ("GET /merge_requests/1/discussions", self._list_discussions),
            ("GET /members/all/1", lambda: {"access_level": 30}),  # Only `WRITER` has the user id 1.
        ]

    def _parse_fields(self, title, description):
        return {"title": title.removeprefix("Draft: "), "body": description, "draft": title.startswith("Draft: ")}

    def _serialize_merge_request(self, pull_request):
        title = f"Draft: {pull_request['title']}" if pull_request["draft"] else pull_request["title"]
        url = f"{self.api_server.url}/team/app/-/merge_requests/1"
        return {"id": 900, "iid": 1, "web_url": url, "title": title, "description": pull_request["body"]}

    def _find_merge_requests(self, source_branch, **_):
        return [
            self._serialize_merge_request(item) for item in self.stored_pull_requests if item["branch"] == source_branch
        ]

    def _open_merge_request(self, source_branch, target_branch, **fields):
        assert target_branch == "main"
        self.stored_pull_requests.append({"branch": source_branch, **self._parse_fields(**fields)})
        return 201, self._serialize_merge_request(self.stored_pull_requests[-1]), {}

    def _update_merge_request(self, **fields):
        self.stored_pull_requests[0].update(self._parse_fields(**fields))
        return {}

    def _list_pipelines(self, **_):
        return [
            {"id": index, "sha": commit, "status": "failed" if failure_log else "success"}
            for index, (commit, failure_log) in enumerate(self._ci_results.items())
        ]

    def _list_jobs(self, pipeline_id, **_):
        commit = list(self._ci_results)[int(pipeline_id)]
        return [{"id": 0, "name": "lint", "status": "success"}, {"id": commit, "name": "tests", "status": "failed"}]

    def _list_discussions(self, **_):
        return [
            {"notes": [{"id": index, "author": {"id": 1 if author == WRITER else 2}, "body": text}]}
            for index, (author, text) in enumerate(self._comments)
        ]
