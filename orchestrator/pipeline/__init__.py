"""The feature pipeline: the phases from a brief to archived code, and the loops that check each phase."""
