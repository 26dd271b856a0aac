"""Persistence of loop state: the state file, the catalog of loops, their work trees and the journal."""
