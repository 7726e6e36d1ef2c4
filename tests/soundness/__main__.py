"""The soundness campaign: python -m tests.soundness --start 0 --count 10000"""

import argparse
import multiprocessing
import sys
from collections import Counter

from tests.soundness.campaign import count_seed_results


def main():
    parser = argparse.ArgumentParser(description="Compare certlm with the reference on seeded random problems.")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, help="processes; by default one a core")
    options = parser.parse_args()
    totals = Counter(failures=0)
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        for counts in pool.imap_unordered(count_seed_results, range(options.start, options.start + options.count)):
            totals.update(counts)
            if totals["problems"] % 250 == 0:
                print(f"{totals['problems']} problems, {totals['failures']} failures", file=sys.stderr, flush=True)
    print("| Count | Of |\n|---:|---|", *(f"| {totals[name]:,} | {name} |" for name in sorted(totals)), sep="\n")
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
