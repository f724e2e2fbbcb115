"""``python -m skvision``."""

import sys

from skvision.cli import main

if __name__ == "__main__":
    sys.exit(main())
