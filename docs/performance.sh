#!/usr/bin/env bash
# Measures this machine for about 7 minutes, then rewrites the chart and the figures in
# performance.md and the README. It needs an x86 machine that can run 386 programs.
# internal/tooling/docfigures describes how a table row cites its benchmark.
#
# usage: performance.sh [SECONDS]    the duration for each architecture
set -euo pipefail
cd "$(dirname "$0")/.."
pages=(docs/performance.md README.md)
seconds=${1:-170}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

buildvcs=$(git rev-parse --is-inside-work-tree 2>/dev/null || echo false) # so that the results name their commit
go build -buildvcs="$buildvcs" -o "$work" ./cmd/netseq ./internal/tooling/docfigures
GOARCH=386 go build -buildvcs="$buildvcs" -o "$work/netseq-386" ./cmd/netseq
go build -tags purego -o "$work/netseq-purego" ./cmd/netseq
go -C interop build -o "$work/peers" ./peers

cited_rows=$("$work/docfigures" "${pages[@]}")
"$work/netseq" bench -run "$cited_rows" -time "${seconds}s" -format json >"$work/amd64.json"
"$work/netseq-386" bench -run "$cited_rows" -time "${seconds}s" -format json >"$work/386.json"
"$work/netseq-purego" bench -run '^tcp[46]-20us/netseq$' -time "$((seconds / 30 + 1))s" -format json >"$work/purego.json"
"$work/peers" -time "$((seconds / 6 + 1))s" -format json >"$work/peers.json"

"$work/docfigures" -results "$work" "${pages[@]}"
"$work/netseq" report -run '^tcp[46]/' -svg docs/cycles.svg "$work/amd64.json" "$work/386.json" >/dev/null
