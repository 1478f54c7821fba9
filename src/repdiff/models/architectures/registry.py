"""Classifiers that the studies can train. The plan reads this module; jobs get an entry from it.

An entry takes `depth`, `channels` and `classes`, and returns a module whose `features` method
gives the inputs of its last layer.
"""

ARCHITECTURES = {"resnet": "repdiff.models.architectures.cifar_resnet:CifarResNet"}
# Gives that method to a user's `module:function`, or to a network named as `library:name`.
ADAPTER = "repdiff.models.architectures.adapted:Adapted"
LIBRARIES = ("timm", "torchvision")
