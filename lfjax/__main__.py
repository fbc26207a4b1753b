"""`python -m lfjax`."""

import sys

from lfjax.cli import main

sys.exit(main())
