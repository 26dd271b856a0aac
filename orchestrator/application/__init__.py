"""Use cases that combine the lower layers. They print nothing, so any interface can call them."""
