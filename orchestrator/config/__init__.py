"""The files that the user writes: the project and user config files, and the toggles."""
