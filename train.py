"""python train.py --config configs/cfq.py [--workdir runs/cfq] [--config.SECTION.FIELD=VALUE ...]"""

import sys

from lfjax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
