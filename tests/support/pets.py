"""A mock API on loopback, with its OpenAPI specification. As a script, it serves on the port in its argument."""

import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SPEC = """
openapi: 3.1.0
security: [{key: []}]
components: {securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}}
paths:
  /pets:
    get:
      operationId: listPets
      summary: List **pets**. See [the guide](guide.html).
      parameters:
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: size, in: query, style: deepObject, schema: {type: object}}
        - {name: cursor, in: query, schema: {type: string}}
        - {name: pageSize, in: query, schema: {type: integer}}
        - {name: token, in: query, schema: {type: string}}
      responses: {200: {content: {application/json: {schema: {type: array, items: {$ref: pet.yml}}}}}}
  /pets/{petId}:
    parameters: [{name: petId, in: path, required: true, schema: {type: integer}}]
    get: {operationId: getDetails}
    put: {operationId: updatePet, requestBody: {content: {application/json: {schema: {$ref: pet.yml}}}}}
    delete: {operationId: deletePet}
  /owners/{name}: {get: {operationId: getDetails}}
  /apps.uninstall: {get: {operationId: apps_uninstall}}
  /old: {get: {operationId: old, deprecated: true}}
  /remote: {post: {operationId: remote, parameters: [{$ref: "http://127.0.0.1:1/p.yml"}]}}
  /outside: {post: {operationId: outside, parameters: [{$ref: ../bugs}]}}
"""
PET = "type: object\nproperties: {id: {type: integer}, name: {type: string}, parent: {$ref: '#'}}\n"
FILES = {"api/pets.yml": SPEC, "api/pet.yml": PET}
SOAP_REPLY = (
    '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>'
    '<AddResponse xmlns="urn:sums"><sum>3</sum></AddResponse></e:Body></e:Envelope>'
)


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append((self.command, self.path, self.headers.get("X-Key"), body))
        reply = SOAP_REPLY if self.path == "/soap" else json.dumps([{"id": 7, "name": "Rex", "path": self.path}])
        self.send_response(200)
        self.end_headers()
        self.wfile.write((reply * (9999 if "huge" in self.path else 1)).encode())

    do_GET = do_PUT = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass


@contextmanager
def serve_pets_api(port=0):
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


if __name__ == "__main__":
    with serve_pets_api(int(sys.argv[1])):
        threading.Event().wait(300)
