"""`python -m lfjax`."""

import sys

from lfjax.cli import script

sys.exit(script())
