"""The contenders' command lines, and the test programs that they run."""

import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TUTTI = os.path.abspath(os.environ.get("TUTTI", ROOT / "build/tutti"))
RANK = "${PMIX_RANK:-$PMI_RANK}"  # in a rank's shell, under any launcher
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_ALLOW_RUN_AS_ROOT": "1",
    "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def libraries(*words: str) -> str:
    return subprocess.check_output([ROOT / "tests/libraries", *words], text=True).strip()


def has(library: str) -> bool:
    return subprocess.call([ROOT / "tests/libraries", "check", library], stderr=subprocess.DEVNULL) == 0


def program(name: str, library: str = "plain") -> str:
    return libraries("build", name, library)


def sh(script: str) -> list[str]:
    return ["sh", "-c", script]


def hosts(count: int) -> list[str]:
    return [f"n{number}" for number in range(1, count + 1)]


def agent() -> str:
    """Reaches a test host as ssh would, without the cost of ssh."""
    return os.environ["CLUSTER_DIR"] + "/agent"


@dataclass
class Launcher:
    name: str
    command: list[str]
    hosts_option: str
    agent_option: list[str]

    def argv(self, ranks: int, work: list[str], on: list[str] | None = None, ssh: bool = True) -> list[str]:
        where = [self.hosts_option, ",".join(on)] if on else []
        return [*self.command, *where, *([] if ssh else [*self.agent_option, agent()]), "-n", str(ranks), *work]


OURS = Launcher("tutti", [TUTTI], "-H", ["--agent"])
OMPI5 = libraries("prefix", "ompi5")
HYDRA = libraries("prefix", "mpich5") + "/bin/mpiexec" if has("mpich5") else "mpiexec.hydra"
KNOWN = [
    OURS,
    Launcher("Hydra", [HYDRA], "-hosts", ["-launcher", "ssh", "-launcher-exec"]),
    Launcher("PRRTE", [f"{OMPI5}/bin/mpirun", "--oversubscribe", "--bind-to", "none"], "-H", ["--prtemca", "plm_ssh_agent"]),
    Launcher("ORTE", ["mpirun.openmpi", "--oversubscribe"], "-H", ["--mca", "plm_rsh_agent"]),
]


def lines(ranks: int, work: list[str], on: list[str] | None = None, ssh: bool = True,
          only: tuple[str, ...] = ()) -> dict[str, list[str]]:
    """The same job for tutti and for each installed rival, or `only` some rivals."""
    return {launcher.name: launcher.argv(ranks, work, on, ssh) for launcher in KNOWN
            if shutil.which(launcher.command[0]) and (not only or launcher.name in ("tutti", *only))}


def floor(ranks: int, work: list[str], on: list[str] | None = None) -> dict[str, list[str]]:
    """A shell loop that starts the same processes, and does nothing else that a launcher does."""
    command = shlex.join([shutil.which(work[0]) or work[0], *work[1:]])
    if on:
        return {"floor": sh(f"for host in {' '.join(on)}; do ssh $host {shlex.quote(command)} & done; wait")}
    return {"floor": sh(f"for rank in {' '.join(map(str, range(ranks)))}; do {command} & done; wait")}
