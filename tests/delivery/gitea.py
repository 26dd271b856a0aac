"""A real Gitea server on loopback, and a repository on it with the same interface as the mock forges."""

import socket
import subprocess
from itertools import count

import requests

from tests.delivery.mock_forges import READER, WRITER
from tests.runners.conftest import TOOLS_DIRECTORY
from tests.support.project import wait_until

GITEA_EXECUTABLE = TOOLS_DIRECTORY / "gitea/bin/gitea"
PASSWORD = "a-password-for-tests-1"
CONFIG_TEMPLATE = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


class GiteaServer:
    """A Gitea process with its data in `directory`. `token` belongs to the user `bot`."""

    def __init__(self, directory):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        config_path = directory / "app.ini"
        config_path.write_text(CONFIG_TEMPLATE.format(directory=directory, port=port))
        self.url = f"http://127.0.0.1:{port}"
        self.repository_names = (f"app-{number}" for number in count())
        base_args = [GITEA_EXECUTABLE, "--config", config_path]
        env = {"HOME": str(directory), "PATH": "/usr/bin:/bin", "USER": "git"}
        subprocess.run([*base_args, "migrate"], env=env, check=True, capture_output=True)
        for user in ("team", "bot", WRITER, READER):
            user_flags = ["--username", user, "--password", PASSWORD, "--email", f"{user}@example.invalid"]
            args = [*base_args, "admin", "user", "create", *user_flags, "--must-change-password=false"]
            subprocess.run(args, env=env, check=True, capture_output=True)
        self.process = subprocess.Popen([*base_args, "web"], env=env, stdout=subprocess.DEVNULL)
        wait_until(lambda: _is_listening(port))
        self.token = self.call_api("bot", "POST", "/users/bot/tokens", name="orchestrator", scopes=["all"])["sha1"]

    def call_api(self, user, method, path, **body):
        response = requests.request(method, f"{self.url}/api/v1{path}", json=body, auth=(user, PASSWORD), timeout=60)
        assert response.ok, response.text
        return response.json() if response.content else None


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Gitea:
    """A new repository on `server`. The orchestrator has only write access to it, and only through the token."""

    kind = "gitea"
    token_variable = "GITEA_TOKEN"
    has_leaked_token = False

    def __init__(self, project, server):
        name = next(server.repository_names)
        self.token = server.token
        self._call_api = server.call_api
        self._path = f"/repos/team/{name}"
        self._call_api("team", "POST", "/user/repos", name=name, default_branch="main")
        for user in ("bot", WRITER):
            self._call_api("team", "PUT", f"{self._path}/collaborators/{user}", permission="write")
        url = f"{server.url}/team/{name}.git"
        self.colleague_clone_url = url.replace("//", f"//{WRITER}:{PASSWORD}@")
        project.git("push", "--quiet", self.colleague_clone_url, "main")
        wait_until(lambda: not self._call_api("team", "GET", self._path)["empty"])
        project.git("remote", "add", "origin", url)

    def close(self):
        pass

    def list_pull_requests(self):
        return [
            {
                "title": item["title"].removeprefix("WIP: "),
                "body": item["body"],
                "draft": item["draft"],
                "branch": item["head"]["ref"],
                "commit": item["head"]["sha"],
            }
            for item in self._call_api("team", "GET", f"{self._path}/pulls?state=all")
        ]

    def set_ci_result(self, commit, failure_log=None):
        path = f"{self._path}/statuses/{commit}"
        state = "failure" if failure_log else "success"
        self._call_api("team", "POST", path, context="tests", state=state, description=failure_log or "")

    def add_comment(self, author, text):
        self._call_api(author, "POST", f"{self._path}/issues/1/comments", body=text)
