"""Usage: python_workers.py METHOD [die]. Starts a worker as a DataLoader does, and needs it after SIGTERM."""

import multiprocessing
import os
import signal
import sys
import time


def serve(pipe):
    signal.signal(signal.SIGTERM, lambda *_: (print("worker got SIGTERM", flush=True), os._exit(0)))
    try:
        while True:
            pipe.send(pipe.recv())
    except EOFError:
        time.sleep(600)


def ask(pipe):
    pipe.send("batch")
    return pipe.recv()


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context(sys.argv[1]).Process(target=serve, args=[theirs]).start()
    theirs.close()
    ask(ours)
    if not sys.argv[2:]:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    print("ready", os.getpid(), flush=True)
    signal.sigwait([signal.SIGUSR1 if sys.argv[2:] else signal.SIGTERM])
    time.sleep(0.2)
    print("saved", ask(ours), flush=True)
    os._exit(0)
