openapi: 3.1.0
paths:
  /pets:
    post: {operationId: addPet, summary: Add a pet.}
