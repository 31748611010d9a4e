"""Let the threads of a synchronous server share batches, with no async code at all.

Run it with `python examples/threads.py`.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from dataloader import BlockingLoader, Emit, batched


@batched(item_type=int, batch_window=0.01)
def users(user_ids: list[int], emit: Emit[int, str]) -> None:
    """A plain function runs in a worker thread, so it may block."""
    print("query for", sorted(user_ids))
    time.sleep(0.05)
    emit.many((user_id, f"user {user_id}") for user_id in user_ids)


def main() -> None:
    with BlockingLoader(users) as blocking_users, ThreadPoolExecutor(20) as server:

        def handle(request: int) -> str:
            return blocking_users.load(request % 10, timeout=5)

        responses = list(server.map(handle, range(100)))
    print(f"requests: {len(responses)}, queries: {users.stats().batches}")


if __name__ == "__main__":
    main()
