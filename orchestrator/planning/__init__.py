"""Plans: task graphs, the operations that change them, the planners that propose those, and running them."""
