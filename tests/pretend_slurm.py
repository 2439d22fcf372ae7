"""Stand-ins for Slurm's commands. The file is run under each command's name, and runs no job.

The file `fates.json` in the working folder gives, for each output, the fate of each attempt to make it. A fate is what
`sacct` prints for the job at each poll in turn, with None while the database has no record. Its last entry lasts.
The controller has always forgotten the job already, so that only `sacct` can tell how it ended.
"""

import fcntl
import json
import re
import sys
from pathlib import Path

COMMANDS = ("sbatch", "sacct", "squeue", "scontrol", "sinfo", "scancel")
FAILING_POLLS = (2, 3)


def sbatch(arguments, cluster):
    output = re.search(r"rule_trivial_wildcards_(\w+)", arguments)[1]
    attempt = sum(job["output"] == output for job in cluster["jobs"])
    fate = json.loads(Path("fates.json").read_text())[output][attempt]
    name = re.search(r"--job-name[ =](\S+)", arguments)[1]
    cluster["jobs"].append({"output": output, "fate": fate, "name": name, "arguments": arguments})
    print(len(cluster["jobs"]))
    return 0


def sacct(arguments, cluster):
    if "--name" not in arguments:  # the plugin's guess at an account
        return 1
    cluster["polls"] += 1
    if cluster["polls"] in FAILING_POLLS:
        print("sacct: error: Problem talking to the database: Connection refused", file=sys.stderr)
        return 1
    for number, job in enumerate(cluster["jobs"], 1):
        state = job["fate"].pop(0) if len(job["fate"]) > 1 else job["fate"][0]
        if state is None or job["name"] not in arguments:
            continue
        if state == "COMPLETED":
            Path(f"{job['output']}.txt").touch()
        print(f"{number}|{state}")
        if "-X" not in arguments.split():
            print(f"{number}.batch|CANCELLED\n{number}.extern|COMPLETED")
    return 0


def main():
    command = Path(sys.argv[0]).name
    if command == "sinfo":
        print("PARTITION\nbatch*")
    if command not in ("sbatch", "sacct"):
        return 0
    with Path("cluster.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        path = Path("cluster.json")
        cluster = json.loads(path.read_text()) if path.exists() else {"jobs": [], "polls": 0}
        status = {"sbatch": sbatch, "sacct": sacct}[command](" ".join(sys.argv[1:]), cluster)
        path.write_text(json.dumps(cluster))
    return status


if __name__ == "__main__":
    sys.exit(main())
