"""Time rivals in turn within one run, so that a change in the machine's speed hits them alike."""

import subprocess
import sys
import time

ROUNDS = 7
# For a script in a new process. Unlike ru_maxrss, this starts afresh there.
PEAK = """
def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
"""


def best_times(rounds=ROUNDS, **rivals):
    """Each rival's fastest time, in seconds, after one call to warm it."""
    times = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, rival in rivals.items():
            start = time.perf_counter()
            rival()
            times[name].append(time.perf_counter() - start)
    return {name: min(measured[1:]) for name, measured in times.items()}


def report(what, ours, peer, unit, peer_name):
    print(f"{what:44} {ours:8.2f} {unit:3} {peer_name:18} {peer:8.2f} {unit:3} {peer / ours:6.2f}×")


def in_new_process(script, environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, check=True, stdout=subprocess.PIPE
    )
    return [float(word) for word in done.stdout.split()]
