"""What a node and a cluster share."""

from abc import ABC, abstractmethod
from typing import Self


class Service(ABC):
    """Runs for the length of a `with` block, and is cleaned up even if it fails to start."""

    @abstractmethod
    def start(self) -> Self: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception: object) -> None:
        self.close()
