"""The interface of a pool of workers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

Result = TypeVar("Result")
Tasks: TypeAlias = Iterable[tuple[Any, ...]]


class Workers:
    """Runs each task in this process. Subclasses run them elsewhere."""

    count = 1  # How many tasks run at once.

    def share(self, value: Any) -> Any:
        """A reference to place anywhere in tasks' arguments, where it arrives as `value`. Each worker gets one copy."""
        return value

    def map(self, function: Callable[..., Result], tasks: Tasks) -> Iterator[tuple[int, Result | Exception]]:
        """Yields each task's index, with what `function(*task)` returned or raised, in order of completion.

        Workers import `function` by its name. No more than twice `count` tasks are taken ahead of the results.
        A task whose worker dies runs again alone, and yields E20006 if that worker dies too.
        """
        return ((index, result_or_error(function, *task)) for index, task in enumerate(tasks))

    def close(self) -> None:
        """Stops the tasks that are left."""


def result_or_error(function: Callable[..., Result], *arguments: Any) -> Result | Exception:
    try:
        return function(*arguments)
    except Exception as error:
        return error
