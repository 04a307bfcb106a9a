"""Parses the command line, and distributes the seeds among worker processes."""

import argparse
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from pathlib import Path

from cases import Job
from generator import Generator
from report import print_failure, print_totals
from servers import PROJECT_DIRECTORY, run_script, start_server
from worker import Environment, run_seed, shrink_failure

PROGRESS_INTERVAL = 1000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Moves generated rows between generated tables, and checks the result.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help="the seed of the first case; each next adds 1")
    add("--count", type=int, default=320, help="the number of cases")
    add("--only-sync", action="store_true", help="skip the seeds whose case has no sync")
    add("--only-wal", action="store_true", help="skip the seeds whose case has no --capture wal")
    add("--only-include", action="store_true", help="skip the seeds whose case has no --include")
    add("--jobs", type=int, default=os.process_cpu_count() + 1, help="the number of workers")
    add("--program", default=str(PROJECT_DIRECTORY / "build/qbridge"), help="the command to test")
    add("--shrink", type=int, default=20, help="the number of failure signatures to shrink")
    add("--postgres-port", type=int, help="use the throwaway PostgreSQL on this loopback port")
    add("--mariadb-port", type=int, help="use the throwaway MariaDB on this loopback port")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    if arguments.only_include and (arguments.only_sync or arguments.only_wal):
        parser.error("--only-include cannot be used with --only-sync or --only-wal")
    if not shutil.which(arguments.program):
        parser.error(f"--program {arguments.program} is not an executable file")
    return arguments


def create_environment(arguments: argparse.Namespace, stack: ExitStack) -> Environment:
    parent_directory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    directory = Path(
        stack.enter_context(tempfile.TemporaryDirectory(prefix="generated-", dir=parent_directory))
    )
    # PostgreSQL runs as another user.
    directory.chmod(0o755)
    return Environment(
        shutil.which(arguments.program),
        f"{run_script('postgres', 'bin')}/psql",
        arguments.postgres_port or stack.enter_context(start_server("postgres", directory)),
        arguments.mariadb_port or stack.enter_context(start_server("mariadb", directory)),
        directory,
    )


def run_campaign(arguments: argparse.Namespace, environment: Environment, pool) -> int:
    """Prints the report, and returns the number of failed cases."""
    seeds = count(arguments.seed)
    if arguments.only_sync:
        seeds = (seed for seed in seeds if Generator(seed, is_mysql=False).job == Job.SYNC)
    if arguments.only_wal:
        seeds = (seed for seed in seeds if Generator(seed, is_mysql=False).uses_wal())
    if arguments.only_include:
        seeds = (seed for seed in seeds if Generator(seed, is_mysql=False).uses_include)
    seeds = islice(seeds, arguments.count)
    counts, examples, failed_seeds = Counter(), {}, defaultdict(list)
    for index, outcome in enumerate(pool.imap(partial(run_seed, environment), seeds), 1):
        counts.update(outcome.counts)
        if outcome.signature:
            examples.setdefault(outcome.signature, outcome)
            failed_seeds[outcome.signature].append(outcome.seed)
        if index % PROGRESS_INTERVAL == 0:
            print(f"{index} cases, {len(examples)} failure signatures", file=sys.stderr)
    print_totals(counts)
    failures = sorted(examples.values(), key=lambda example: -len(failed_seeds[example.signature]))
    for example in pool.imap(partial(shrink_failure, environment), failures[: arguments.shrink]):
        print_failure(example, failed_seeds[example.signature])
    for example in failures[arguments.shrink :]:
        print_failure(example, failed_seeds[example.signature])
    return sum(map(len, failed_seeds.values()))


def main() -> int:
    arguments = parse_arguments()
    # SystemExit unwinds the stack, which stops the servers.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with ExitStack() as stack:
        environment = create_environment(arguments, stack)
        # A worker that is blocked on a lock might never run that handler, and so never exit.
        pool = multiprocessing.get_context("fork").Pool(
            arguments.jobs, signal.signal, (signal.SIGTERM, signal.SIG_DFL)
        )
        stack.enter_context(pool)
        failure_count = run_campaign(arguments, environment, pool)
    print(f"\n{arguments.count - failure_count} of {arguments.count} cases passed")
    return 1 if failure_count else 0
