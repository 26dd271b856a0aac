"""One module for each rule. Each defines `check_project(project)`, and is independent of the others."""
