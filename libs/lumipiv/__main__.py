"""`python -m lumipiv`, for where the script is not on the path."""

import sys

from lumipiv.cli import main

sys.exit(main())
