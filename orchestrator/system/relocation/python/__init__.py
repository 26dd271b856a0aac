"""This directory is added to the PYTHONPATH of the user's programs, so its code must run on Python 3.8 or later."""
