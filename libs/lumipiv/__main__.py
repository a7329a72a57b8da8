"""`python -m lumipiv`, for where the script is not on the path."""

from lumipiv.cli import run

run()
