"""The executor's tests again, on graphql-core 3.2."""

from tests.adapters.executor.test_on_a_loop import *  # noqa: F403
from tests.adapters.executor.test_same_answer import *  # noqa: F403
from tests.adapters.executor.test_without_a_loop import *  # noqa: F403
