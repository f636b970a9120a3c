"""A processor's input partitions, and the order in which their records are taken."""

from streamboost.pipeline.inputs.merge import Inputs, Taken
from streamboost.pipeline.inputs.partition import Input, input_name, topic_and_partition

__all__ = ["Input", "Inputs", "Taken", "input_name", "topic_and_partition"]
