"""The same as `pointnet2 train cls`."""

import sys

from pointnet2_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "cls", *sys.argv[1:]]))
