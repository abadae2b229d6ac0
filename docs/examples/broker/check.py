#!/usr/bin/env python3
"""An acceptance check: holds a job's report.json against the inputs that the job was given."""

from __future__ import annotations

import csv
import json
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path


def read_rows(name: str) -> list[dict[str, str]]:
    with open(Path("inputs", name), newline="", encoding="utf-8-sig") as file:
        return [{key.strip(): value.strip() for key, value in row.items()}
                for row in csv.DictReader(file)]


def expected_report() -> dict[str, object]:
    orders = {row["order_id"]: Decimal(row["amount"]) for row in read_rows("orders.csv")}
    payments = read_rows("payments.csv")
    first = {row["transaction_id"]: row for row in reversed(payments)}
    paid = {order: Decimal(0) for order in orders}
    for row in first.values():
        if row["order_id"] in paid:
            paid[row["order_id"]] += Decimal(row["amount"])
    repeats = Counter(row["transaction_id"] for row in payments) - Counter(first.keys())
    return {
        "allocated": f"{sum(min(paid[order], owed) for order, owed in orders.items()):.2f}",
        "shortfalls": {order: f"{owed - paid[order]:.2f}"
                       for order, owed in orders.items() if paid[order] < owed},
        "duplicates": sorted(repeats.elements()),
        "unmatched": {name: f"{Decimal(row['amount']):.2f}"
                      for name, row in first.items() if row["order_id"] not in orders},
    }


def main() -> int:
    try:
        report = dict(json.loads(Path("outputs/report.json").read_bytes()))
        report["duplicates"] = sorted(report.get("duplicates", []))
    except (OSError, TypeError, ValueError):
        print("report.json is missing, or is not a report")
        return 1
    wrong = [key for key, value in expected_report().items() if report.get(key) != value]
    # The tenant reads this, so it names what is wrong without giving the answer away.
    print(f"wrong: {', '.join(wrong)}" if wrong else "the report agrees with the inputs")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
