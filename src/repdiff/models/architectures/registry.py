"""Classifiers that the studies can train. This module is pinned with the rule `train`.

An entry takes `depth`, `channels` and `classes`, and returns a module whose `features` method
gives the inputs of its last layer.
"""

ARCHITECTURES = {"resnet": "repdiff.models.architectures.cifar_resnet:CifarResNet"}
# Gives that method to a user's `module:function`, or to a network named as `library:name`.
ADAPTER = "repdiff.models.architectures.adapted:Adapted"
# The code behind each name that a training's settings and its weights can give.
NETWORKS = ARCHITECTURES | {"adapted": ADAPTER}
LIBRARIES = ("timm", "torchvision")
