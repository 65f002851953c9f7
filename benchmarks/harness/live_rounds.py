"""The live loop of this version or of 0.2.1, as a script: live_rounds.py ROUNDS

It prints the rows and the seconds of so many rounds that land rows.
"""

import sys

from meshmart.cli.context import run_here

try:
    from meshmart.runtime.live import LiveLoop
except ImportError:
    from meshmart.live import LiveLoop

if __name__ == "__main__":
    left = list(range(int(sys.argv[1])))

    def note(rows: int, took: float) -> None:
        if rows:
            print(rows, took, flush=True)
            left.pop()
        if not left:
            loop.stop.set()

    loop = LiveLoop(run_here(), on_round=note)
    loop.work()
    sys.exit(str(loop.failures) if loop.failures else 0)
