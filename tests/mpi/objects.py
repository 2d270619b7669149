"""Objects and buffers go round a ring of ranks, from several threads at once."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

world = MPI.COMM_WORLD
ahead, behind = (world.rank + 1) % world.size, (world.rank - 1) % world.size


def noise(rank, tag):
    return random.Random(rank * 100 + tag).randbytes(1 << (3 * tag + 4))


def pass_on(tag):
    sent = {"from": world.rank, "noise": noise(world.rank, tag)}
    got = world.sendrecv(sent, ahead, sendtag=tag, source=behind, recvtag=tag)
    assert got == {"from": behind, "noise": noise(behind, tag)}
    buffer = bytearray(sent["noise"])
    world.Sendrecv_replace(buffer, ahead, sendtag=tag, source=behind, recvtag=tag)
    assert buffer == got["noise"]


assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
with ThreadPoolExecutor(3) as threads:
    list(threads.map(pass_on, range(7)))

# The child shares this process's memory while it closes its copies of the sockets.
subprocess.run(["true"], check=True)

names = world.gather(MPI.Get_processor_name())
if world.rank == 0:
    print(*names)
