"""The layers of PointNet++. Importing this registers them, so that saved models reload.

Every layer takes an optional `lengths` `(B,)`, the number of points in each cloud of a padded batch. The
same tensor goes to every level. Slots past a length give zeros and have no weight in any statistic.
"""

from pointnet2_tf.layers.feature_propagation import FeaturePropagation
from pointnet2_tf.layers.global_set_abstraction import GlobalSetAbstraction
from pointnet2_tf.layers.set_abstraction import SetAbstraction
from pointnet2_tf.layers.set_abstraction_mrg import SetAbstractionMRG
from pointnet2_tf.layers.set_abstraction_msg import SetAbstractionMSG
from pointnet2_tf.layers.shared_mlp import SharedMLP
from pointnet2_tf.layers.stateless_dropout import StatelessDropout

__all__ = [
    "FeaturePropagation",
    "GlobalSetAbstraction",
    "SetAbstraction",
    "SetAbstractionMRG",
    "SetAbstractionMSG",
    "SharedMLP",
    "StatelessDropout",
]
