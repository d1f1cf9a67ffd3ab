class NodeError(RuntimeError):
    """An engine could not be installed or started."""


class MissingToolError(NodeError):
    """A program that installs engines is not on the PATH."""
