#!/usr/bin/env python3
"""Matches payments.csv against orders.csv, prints the findings and writes report.json."""

from __future__ import annotations

import csv
import json
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path


@dataclass
class Report:
    allocated: Decimal = Decimal(0)
    shortfalls: dict[str, Decimal] = field(default_factory=dict)  # by order
    overpayments: dict[str, Decimal] = field(default_factory=dict)  # by order
    duplicates: list[str] = field(default_factory=list)  # transactions
    unmatched: dict[str, Decimal] = field(default_factory=dict)  # by transaction


def read_rows(name: str) -> list[dict[str, str]]:
    with open(name, newline="", encoding="utf-8-sig") as file:
        return [{key.strip(): value.strip() for key, value in row.items()}
                for row in csv.DictReader(file)]


def reconcile(orders: list[dict[str, str]], payments: list[dict[str, str]]) -> Report:
    report = Report()
    owed = {order["order_id"]: Decimal(order["amount"]) for order in orders}
    seen: set[str] = set()
    for payment in payments:
        transaction, order = payment["transaction_id"], payment["order_id"]
        amount = Decimal(payment["amount"])
        if transaction in seen:
            report.duplicates.append(transaction)
        elif order not in owed:
            report.unmatched[transaction] = amount
        else:
            report.allocated += min(amount, max(owed[order], Decimal(0)))
            owed[order] -= amount
        seen.add(transaction)
    report.shortfalls = {order: rest for order, rest in owed.items() if rest > 0}
    report.overpayments = {order: -rest for order, rest in owed.items() if rest < 0}
    return report


def main() -> None:
    report = reconcile(read_rows("orders.csv"), read_rows("payments.csv"))
    text = json.dumps(asdict(report), indent=2, default="{:.2f}".format)
    Path("report.json").write_text(text + "\n", encoding="utf-8")
    print(f"allocated  {report.allocated:.2f}")
    for order, amount in report.shortfalls.items():
        print(f"shortfall  {amount:.2f} on {order}")
    for order, amount in report.overpayments.items():
        print(f"overpaid   {amount:.2f} on {order}")
    for transaction in report.duplicates:
        print(f"duplicate  {transaction}")
    for transaction, amount in report.unmatched.items():
        print(f"unmatched  {amount:.2f} in {transaction}")


if __name__ == "__main__":
    main()
