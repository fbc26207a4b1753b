"""Several hosts running one command: joining them, sharing out work, and writing from one.

Every host takes the same steps in the same order, so the n-th exchange is the same one on all of them.
"""

import contextlib
import itertools
import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from lfjax.errors import UserError

T = TypeVar("T")
V = TypeVar("V")

# Hosts wait out each other's shares of a stage. One that is lost is noticed by its heartbeat, not by this.
_WAIT_MILLISECONDS = 30 * 86_400_000
_SECONDS_TO_LINGER = 5
_exchanges = itertools.count()
_together = False


def join(hosts: str | None, host: int | None, coordinator: str | None) -> None:
    """Join the other hosts, if the arguments or a launcher's variables say that there are any. Nothing is probed."""
    tasks = (os.environ.get(name, "1") for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"))
    launched = any(number != "1" for number in tasks) or "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    settings: dict[str, Any] = {}
    if coordinator or host is not None or hosts not in (None, "auto", "1"):
        if not (coordinator and hosts and hosts.isdecimal() and host is not None and 0 <= host < int(hosts)):
            raise UserError("Give all of --coordinator ADDRESS:PORT, --hosts N and --host I, with I from 0 to N - 1.")
        if not coordinator.rpartition(":")[2].isdecimal():
            raise UserError("--coordinator needs a port, as in 10.0.0.1:7000.")
        settings = {"num_processes": int(hosts), "process_id": host, "cluster_detection_method": "deactivate"}
        # By default the coordinator would listen on every interface, whatever its address.
        settings |= {"coordinator_address": coordinator, "coordinator_bind_address": coordinator}
    elif hosts == "1" or not (launched or hosts):
        return
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from the training loop
    try:
        jax.distributed.initialize(**settings)
    except (ValueError, RuntimeError) as error:
        raise UserError(f"The hosts could not join ({error}). Give --coordinator, --hosts and --host.") from None


def leave(status: int) -> NoReturn:
    """Exit now. A normal exit would wait for hosts that may be waiting for this one."""
    if joined_as() == 0:
        time.sleep(_SECONDS_TO_LINGER)  # without their coordinator, the others abort before they can say why
    os._exit(status)


def joined_as() -> int | None:
    """This host's number, if it is one of several."""
    state = _state()
    return state.process_id if state and state.num_processes > 1 else None


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Within this, every host runs the same code. Outside it, each works alone."""
    global _together
    before, _together = _together, joined_as() is not None
    try:
        yield
    finally:
        _together = before


def count() -> int:
    return _state().num_processes if _together else 1


def index() -> int:
    return _state().process_id if _together else 0


def owns(key: str) -> bool:
    return not _together or zlib.crc32(key.encode()) % count() == index()


def gather(value: T) -> list[T]:
    """Every host's JSON value, once all have one."""
    if not _together:
        return [value]
    client, name = _state().client, f"lfjax/{next(_exchanges)}"
    client.key_value_set_bytes(f"{name}/{index()}", json.dumps(value).encode())
    values = [client.blocking_key_value_get_bytes(f"{name}/{host}", _WAIT_MILLISECONDS) for host in range(count())]
    client.wait_at_barrier(name, _WAIT_MILLISECONDS)
    client.key_value_delete(f"{name}/{index()}")
    return list(map(json.loads, values))


def share(keys: Sequence[str], compute: Callable[[list[str]], dict[str, V]]) -> dict[str, V]:
    """Each host computes the JSON values of its own keys, and all get them all."""
    return {key: value for some in gather(compute(list(filter(owns, keys)))) for key, value in some.items()}


def on_first(action: Callable[[], T]) -> T:
    """Act on the first host alone, while the others wait. All get its JSON result, or its complaint."""
    global _together
    if not _together:
        return action()
    gather(None)  # no host may still be looking at what this changes
    outcome: dict[str, Any] = {}
    if index() == 0:
        _together = False
        try:
            outcome["value"] = action()
        except (UserError, OSError) as error:
            outcome["error"] = str(error)
        finally:
            _together = True
    if "error" in (outcome := gather(outcome)[0]):
        raise UserError(outcome["error"])
    return outcome["value"]


def _state() -> Any:
    if "jax" not in sys.modules:
        return None
    from jax._src.distributed import global_state  # JAX has no public way to its key-value store

    return global_state if global_state.client else None
