import sys

from pointnet2_tf.cli import main

sys.exit(main())
