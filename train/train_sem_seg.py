"""The same as `pointnet2 train sem_seg`."""

import sys

from pointnet2_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "sem_seg", *sys.argv[1:]]))
