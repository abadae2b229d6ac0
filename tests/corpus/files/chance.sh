#!/bin/bash
file=$(mktemp)
echo "$RANDOM $SRANDOM $$ $EPOCHREALTIME $(date +%s%N)" >"$file"
echo "$file: $(<"$file")"
rm "$file"
