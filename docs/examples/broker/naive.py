#!/usr/bin/env python3
"""A first attempt, which merely sums the payments. check.py refuses its report."""

import csv
import json
from decimal import Decimal
from pathlib import Path

with open("payments.csv", newline="", encoding="utf-8-sig") as file:
    total: Decimal = sum((Decimal(row["amount"]) for row in csv.DictReader(file)), Decimal(0))
Path("report.json").write_text(json.dumps({"allocated": f"{total:.2f}"}) + "\n", encoding="utf-8")
print(f"allocated  {total:.2f}")
