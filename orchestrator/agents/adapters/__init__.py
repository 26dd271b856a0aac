"""The built-in adapters. To add one, write a module here with one subclass of `Adapter`.

The module's name becomes the value of `--agent`.
"""
